import dataclasses
import functools
import os
import sys
import types

import numpy as np
import pytest

import smalt

FACTOR = 2


def result_of(kernel, **constants):
    out = np.zeros(1, np.float32)
    kernel(out, **constants)
    return out[0]


def storing(read):
    @smalt.kernel
    def kernel(out):
        out[0] = read()

    return kernel


def test_a_global_that_a_helper_reads(monkeypatch):
    kernel = storing(lambda: FACTOR)
    assert result_of(kernel) == 2
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert result_of(kernel) == 3


def from_an_import():
    from settings_of_a_test import SETTING

    return SETTING


@pytest.mark.parametrize(
    "read",
    [
        from_an_import,
        lambda: globals()["SETTING"],
        lambda: int(os.environ["SETTING"]),
        lambda: int(os.getenv("SETTING")),
    ],
)
def test_a_setting_that_is_looked_up_by_name(monkeypatch, read):
    monkeypatch.setitem(sys.modules, "settings_of_a_test", module := types.ModuleType("settings_of_a_test"))
    kernel, out = smalt.kernel(lambda out: smalt.store(out[0], read())), np.zeros(1)
    for number in (1, 2):
        module.SETTING = number
        monkeypatch.setitem(globals(), "SETTING", number)
        monkeypatch.setenv("SETTING", str(number))
        kernel(out)
        assert out[0] == number


def test_a_captured_variable_and_the_sign_of_zero():
    number = 0.0
    kernel = storing(lambda: number)
    assert not np.signbit(result_of(kernel))
    number = -0.0
    assert np.signbit(result_of(kernel))


@dataclasses.dataclass(slots=True)
class Slotted:
    size: int = 1


class Settings:
    size = 1

    @property
    def doubled(self):
        return 2 * self.size


def module_with_size():
    module = types.ModuleType("settings")
    module.size = 1
    return module


@pytest.mark.parametrize(
    ("make", "read", "change"),
    [
        (lambda: [1], lambda x: x[-1], lambda x: x.append(5)),
        (lambda: {"a": [1]}, lambda x: x["a"][0], lambda x: x["a"].__setitem__(0, 5)),
        (lambda: {1}, max, lambda x: x.add(5)),
        (lambda: np.ones(3), lambda x: x[1], lambda x: x.fill(5)),
        (Slotted, lambda x: x.size, lambda x: setattr(x, "size", 5)),
        (Settings, lambda x: x.doubled / 2, lambda x: setattr(x, "size", 5)),
        (lambda: type("Own", (Settings,), {}), lambda x: x.size, lambda x: setattr(x, "size", 5)),
        (module_with_size, lambda x: x.size, lambda x: setattr(x, "size", 5)),
    ],
)
def test_what_a_captured_object_holds(make, read, change):
    held = make()
    kernel = storing(functools.partial(read, held))
    assert result_of(kernel) == 1
    change(held)
    assert result_of(kernel) == 5


def test_traces_once_for_each_signature_and_set_of_constants():
    traces = []
    unrelated = types.SimpleNamespace(size=1, calls=0)

    @smalt.kernel
    def kernel(out, *, number=1):
        traces.append(None)
        out[0] = smalt.Value(number * unrelated.size) / 2

    for size in (1, 9, 100):
        unrelated.calls += 1
        kernel(np.zeros(size * 4, np.float32))
    assert len(traces) == 1
    kernel(np.zeros(4, np.float16))
    assert len(traces) == 2


def test_keywords_are_constants_and_old_kernels_are_kept():
    @smalt.kernel
    def kernel(out, *, number=1):
        out[0] = smalt.divide(number, 2)

    for number, half in [(3, 1), (3.0, 1.5), (5, 2), (3, 1)]:
        assert result_of(kernel, number=number) == half


def test_a_constant_must_not_be_mutable(raises):
    with raises("invalid-argument", "`shape`", "tuple", source="result_of") as caught:
        result_of = smalt.kernel(lambda out, *, shape: None)
        result_of(np.zeros(1), shape=[1])
    assert "list" in caught.value.message
