import collections
import json

import numpy as np
import pytest
from reference import TARGETS, assert_product, card, draw, seeded

import smalt


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SMALT_CACHE_DIR", str(tmp_path / "cache"))


@smalt.kernel(warps=4)
def add_into(x, factor, total, copy, *, width=128, error=0, copies=True, repeats=1):
    for (i,) in smalt.tiles(total, (width,)):
        tile = smalt.load(x.tile((i,), (width,)))
        scaled = tile
        for _ in smalt.range(repeats):
            scaled = scaled * 0 + tile * factor
        total.tile((i,), (width,))[:] = smalt.load(total.tile((i,), (width,))) + scaled + error
        if copies:
            copy.tile((i,), (width,))[:] = tile


def test_the_tuner_drops_what_is_wrong_and_remembers_the_fastest():
    x = np.arange(4096, dtype=np.float32)
    total, copy, trials = np.ones_like(x), x.copy(), []
    configs = [{"error": 50}, {"repeats": 5000}, {"copies": False}, {"width": 2**20}, {"width": 32768}, {"width": 512}]
    assert smalt.tune(add_into, configs, x, 2.0, total, copy, on_trial=trials.append) == {"width": 512}
    for trial, phrase in zip(trials, ["differ", "", "differ", "registers", "spill", ""], strict=True):
        assert phrase in trial.why_dropped and (trial.seconds is None) == bool(phrase)
    assert np.all(total == 1) and np.array_equal(copy, x)

    trials.clear()
    assert smalt.tune(add_into, configs, x, 2.0, total, copy, on_trial=trials.append) == {"width": 512} and not trials
    smalt.tune(add_into, configs[-1:], x, 2.0, total, copy, on_trial=trials.append, target="sm_80")
    assert len(trials) == 1


def test_a_reference_outvotes_the_candidates(raises, capfd):
    arguments = np.ones(8, np.float32), 2.0, np.ones(8, np.float32), np.ones(8, np.float32)
    assert smalt.tune(add_into, [{"error": 1}, {"error": 1, "width": 256}, {}], *arguments, reference=add_into) == {}
    assert "tuning 3 of 3" in capfd.readouterr().err
    with raises("invalid-argument", "all 1 candidates were dropped", "reference"):
        smalt.tune(add_into, [{"error": 1}], *arguments, reference=add_into)
    with pytest.raises(ZeroDivisionError):
        smalt.tune(lambda *_: 1 / 0, [{}], *arguments)


def test_an_output_that_atomics_add_to_keeps_its_contents():
    @smalt.kernel
    def add(total, *, amount=1):
        smalt.atomic(smalt.Atomic.add, total[0], amount)

    trials = []
    smalt.tune(add, [{"amount": 2}, {}], np.zeros(1, np.float32), reference=add, on_trial=trials.append)
    assert [trial.seconds is None for trial in trials] == [True, False]


def test_integers_must_agree_in_every_bit():
    @smalt.kernel
    def fill(out, empty, *, error=0):
        out[0] = empty[0] = 2**40 + error

    outputs = np.zeros(1, np.int64), np.zeros(0, np.int64)
    assert smalt.tune(fill, [{"error": 1}, {}], *outputs, reference=fill, on_trial=id) == {}


def test_matmul_tunes_itself_once(capfd):
    random = seeded("sm_90a")
    a, b = draw(random, 40, 520), draw(random, 520, 72)
    for is_first in (True, False):
        assert_product(smalt.ops.matmul(a, b, tune=True), a, b)
        assert ("tuning 2 of" in capfd.readouterr().err) == is_first


def events_in(path):
    tracks = collections.defaultdict(list)
    for event in json.loads(path.read_text())["traceEvents"]:
        if event["ph"] != "M":
            tracks[event["pid"], event["tid"]].append(event)
    return list(tracks.values())


@pytest.mark.parametrize("target", TARGETS)
def test_a_timeline_has_a_track_for_each_warpgroup(target, tmp_path):
    random = seeded(target)
    a, b = draw(random, 512, 128), draw(random, 128, 512)
    with smalt.timeline(tmp_path / "trace.json"):
        assert_product(smalt.ops.matmul(a, b, target=card(target, 2)), a, b)
    tracks = events_in(tmp_path / "trace.json")
    assert len(tracks) == 4
    for events in tracks:
        assert [event["name"] for event in events[:4]] == ["products"] * 2 + ["epilogue"] * 2
        assert [event["ph"] for event in events] == ["B", "E"] * (len(events) // 2)
        assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)


def test_regions_cost_nothing_when_off_and_say_when_they_overflow(tmp_path):
    name = 'step "%s"\n'

    @smalt.kernel
    def count(out, *, marks):
        total = smalt.load(out[0])
        for step in smalt.range(3000):
            with smalt.timed_region(name) if marks else memoryview(b""):
                total = total + step
        smalt.store(out[0], total)

    out = np.zeros(1, np.int32)
    assert count.compile(out, marks=True).ptx == count.compile(out, marks=False).ptx
    with smalt.timeline(tmp_path / "trace.json"):
        count(out, marks=True)
    (events,) = events_in(tmp_path / "trace.json")
    assert out[0] == sum(range(3000)) and events[0]["name"] == name and "not recorded" in events[-1]["name"]
