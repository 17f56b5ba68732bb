"""Arithmetic whose edges differ between languages, against NumPy's."""

import itertools

import numpy as np
import pytest
from reference import BF16, exact

import smalt

EDGES = [0.0, -0.0, 0.1, 0.3, 0.7, 1, -1, 1.5, -3, 256, 1000, 65504, np.inf, -np.inf, np.nan]


def apply(function, x, y):
    @smalt.kernel
    def kernel(x, y, out):
        for index in smalt.tiles(out, (128,)):
            out.tile(index, (128,))[:] = function(*(smalt.load(each.tile(index, (128,))) for each in (x, y)))

    kernel(x, y, out := np.empty_like(x))
    assert kernel.compile(x, y, out).assemble().blemishes == []
    return out


def pairs(numbers, dtype):
    return np.array(list(itertools.product(numbers, repeat=2)), dtype).T.copy()


@pytest.mark.parametrize("dtype", [np.float16, BF16, np.float32, np.float64])
def test_floats_divide_down_exactly(dtype):
    extremes = {np.float32: [1e8, 3e38, 1e-45], np.float64: [1e22, 1.7e308, 5e-324, 3e-200]}.get(dtype, [])
    x, y = pairs(EDGES + extremes, dtype)
    with np.errstate(all="ignore"):
        quotient, rest = (each.astype(dtype) for each in np.divmod(exact(x), exact(y)))
    got = apply(lambda a, b: a % b, x, y)
    np.testing.assert_array_equal(exact(got), exact(rest))
    assert np.array_equal(np.signbit(got[rest == 0]), np.signbit(rest[rest == 0]))
    # Past 2^53 NumPy's own quotient is rounded twice.
    np.testing.assert_allclose(exact(apply(lambda a, b: a // b, x, y)), exact(quotient), rtol=2**-52)


def test_powers_of_floats():
    x, y = pairs([*EDGES, 0.999, 0.5, 2, -2, -0.5, 7], np.float32)
    with np.errstate(all="ignore"):
        wanted = (exact(x) ** exact(y)).astype(np.float32)
        size = np.nan_to_num(np.abs(np.log2(np.abs(wanted))), posinf=0)
        got = apply(lambda a, b: a**b, x, y)
        assert np.all(np.isclose(got, wanted, 4e-7 * (1 + size), 2**-126, equal_nan=True))
    x = np.float32([0.25, 3, 40])
    for function in (lambda a: a**0.5, lambda a: 1e4 ** (a / 64), lambda a: a**-2.0, lambda a: a**3):
        np.testing.assert_allclose(apply(lambda a, _, f=function: f(a), x, x), function(exact(x)), 3e-6)


@pytest.mark.parametrize("dtype", [np.int32, np.uint8, np.int64])
def test_powers_of_integers_wrap_around(dtype):
    x, y = pairs([0, 1, 2, 3, 30, 127], dtype)
    assert np.array_equal(apply(lambda a, b: a**b, x, y), x**y)
    assert np.array_equal(apply(lambda _, b: 2**b, x, y), 2**y)


@pytest.mark.parametrize(
    ("rounding", "to_whole"),
    [(None, np.trunc), *zip(smalt.Rounding, (np.round, np.trunc, np.ceil, np.floor), strict=True)],
)
def test_a_cast_to_an_integer_rounds_as_asked(rounding, to_whole):
    x = np.float32([0.9, 1.5, 2.5, -0.9, -300])
    assert np.array_equal(apply(lambda a, _: smalt.cast(a, smalt.i8, rounding), x, x), to_whole(x).clip(-128))


def test_a_number_may_need_all_of_64_bits():
    x = np.uint64([0, 3, 2**63 + 5])

    def mix(a, b):
        return (a * 0x9E3779B97F4A7C15 ^ b) % 0xFFFFFFFF00000001 >> 31

    assert np.array_equal(apply(mix, x, x), mix(x, x))


def test_wide_bounds_and_indices_do_not_wrap(raises):
    @smalt.kernel
    def mark(out, begin, end):
        for i in smalt.range(smalt.cast(begin, smalt.i64), end):
            out.partition(0, 2, i).tile((0,), (4,))[:] = 1

    mark(out := np.zeros(8, np.int32), 1, 3)
    mark(out, 2**30, 2**30 + 1)
    mark(out, 2**40, 0)
    assert list(out) == [0] * 4 + [1] * 4
    with raises("kernel-fault", "trap", source="smalt.range"):
        mark(out, 2**32, 2**32 + 3)
