"""Padding in indices, atomics and loops. tests/passes/padding_test.cpp has reductions and products."""

import numpy as np
import pytest
from reference import TARGETS, draw, exact, seeded

import smalt
from smalt import Atomic, load

random = np.random.default_rng(0)


@pytest.mark.parametrize("target", TARGETS)
def test_an_index_that_is_padding_names_no_element(target):
    @smalt.kernel
    def use(x, places, counts, moved, sums):
        for (i,) in smalt.tiles(x, (128,)):
            place = load(places.tile((i,), (128,)))
            smalt.atomic(Atomic.add, counts, 1, indices=[place % 4])
            smalt.scatter(moved, [place], load(x.tile((i,), (128,))))
            sums[i] = smalt.sum(smalt.gather(x, [place]) + 1, 0)

    x, places = np.arange(131, dtype=np.int32) + 5, seeded(target).permutation(131)
    use(x, places, counts := np.zeros(4, np.int32), moved := np.zeros_like(x), sums := x[:2] * 0, target=target)
    assert np.array_equal(counts, np.bincount(places % 4))
    assert np.array_equal(moved[places], x)
    assert np.array_equal(sums, np.add.reduceat(x[places] + 1, [0, 128]))


def test_it_follows_an_index_through_a_loop_a_reshape_and_a_product():
    @smalt.kernel
    def count(x, centres, steps, counts):
        scores = smalt.Accumulator((16, 8))
        rows = smalt.reshape(load(x.tile((0,), (256,))), (16, 16))
        smalt.mma(scores, rows, load(centres.tile((0, 0), (16, 8))))
        nearest = smalt.reshape(smalt.argmax(scores.value(), 1), (4, 4))
        for _ in smalt.range(steps):
            nearest += 1
        smalt.atomic(Atomic.add, counts, 1, indices=[nearest])

    x, centres = draw(random, 11 * 16), draw(random, 16, 8)
    count(x, centres, 2, counts := np.zeros(10, np.int32))
    nearest = (exact(x).reshape(11, 16) @ exact(centres)).argmax(1) + 2
    assert np.array_equal(counts, np.bincount(nearest, minlength=10))


def test_an_atomic_skips_values_and_masks_that_are_padding():
    @smalt.kernel
    def gather_up(x, out):
        for (i,) in smalt.tiles(x, (4,)):
            tile = load(x.tile((i,), (4,)))
            smalt.atomic(Atomic.maximum, out[0].tile((0,), (4,)), tile)
            smalt.atomic(Atomic.add, out[1].tile((0,), (4,)), 1, mask=tile <= 0)
            smalt.atomic(Atomic.add, out[2].tile((0,), (4,)), tile + load(x.tile((i + 1,), (4,))))

    gather_up(-np.arange(1, 6, dtype=np.int32), out := np.full((3, 4), -50, np.int32))
    assert out.tolist() == [[-1, -2, -3, -4], [-48, -49, -49, -49], [-61, -52, -53, -54]]


def test_a_loop_skips_it_though_nothing_is_reduced():
    @smalt.kernel
    def pool(x, out):
        top, total = smalt.full((4,), -50, smalt.f32), smalt.full((4,), 0, smalt.f32)
        for j in smalt.range(2):
            tile = load(x.tile((j,), (4,)))
            top = smalt.maximum(top, tile)
            total += tile * load(x[0]) + load(x.tile((j + 1,), (4,)))  # Each term's zeros stand for it.
        out[0].tile((0,), (4,))[:], out[1].tile((0,), (4,))[:] = top, total

    pool(-np.arange(1, 6, dtype=np.float32), out := np.zeros((2, 4), np.float32))
    assert out.tolist() == [[-1, -2, -3, -4], [1, 2, 3, 4]]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
def test_a_loop_may_start_from_the_short_tile(dtype):
    @smalt.kernel
    def fold(x, out):
        total = top = load(x.tile((2,), (4,)))
        for j in smalt.range(2):
            tile = load(x.tile((j,), (4,)))
            total, top = total + tile, smalt.maximum(tile, top)
        out[0], out[1] = smalt.sum(total, 0), smalt.sum(top, 0)

    fold(-np.arange(1, 11, dtype=dtype), out := np.zeros(2, np.float32))
    assert out.tolist() == [-55, -10]


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_100a"])
def test_an_accumulator_keeps_it_when_it_is_set(target):
    @smalt.kernel
    def tops(a, b, out):
        total, seen = smalt.Accumulator((64, 8)), smalt.full((64,), -np.inf, smalt.f32)
        total.set(1)
        for x, y in smalt.pipeline(a.tile_row(0, (64, 16)), b.tile_column(0, (16, 8))):
            total.set(total.value() * 0.5)
            smalt.mma(total, x, y)
            seen = smalt.maximum(seen, smalt.max(total.value(), 1))
        out[0].tile((0,), (64,))[:], out[1].tile((0,), (64,))[:] = seen, smalt.max(total.value(), 1)

    tops(
        np.ones((1, 32), np.float16), -np.ones((32, 3), np.float16), out := np.zeros((2, 1), np.float32), target=target
    )
    assert out.tolist() == [[-15.5], [-23.75]]


def test_a_loop_combines_gates_from_different_columns():
    @smalt.kernel
    def recur(gates, out):
        state = smalt.full((8,), 1, smalt.f32)
        for step in smalt.range(gates.shape[0]):
            keep, take = (load(gates[step].tile((part,), (8,))) for part in (0, 1))
            state = smalt.relu(keep) * state + smalt.relu(take)
        out.tile((0,), (8,))[:] = state

    recur(np.full((3, 16), 2, np.float32), out := np.zeros(8, np.float32))
    assert np.all(out == 22)


def test_a_count_of_a_pipelines_steps_picks_tiles_in_the_same_place():
    @smalt.kernel
    def top(x, bias, out):
        best, j = smalt.cast(-np.inf, smalt.f32), 0
        for (tile,) in smalt.pipeline(x.tile_row(0, (1, 64))):
            best = smalt.maximum(best, smalt.max(load(tile)[0] + load(bias.tile((j,), (64,))), 0))
            j += 1
        out[0], out[1] = best, j

    x, bias = -random.random((1, 150), np.float32), -random.random(150, np.float32)
    top(x, bias, out := np.zeros(2, np.float32))
    assert out.tolist() == [(x + bias).max(), 3]


def test_adding_zero_lifts_the_demand_for_equal_extents_and_keeps_the_place():
    @smalt.kernel
    def top(x, y, out):
        for (i,) in smalt.tiles(x, (8,)):
            out[i + 0] = smalt.max(load(x.tile((i,), (8,))) + load(y.tile((i + 0,), (8,))))

    top(-np.arange(10), -np.arange(20), out := np.ones(3, np.int64))
    assert out.tolist() == [0, -16, 1]


def test_it_is_reversed_with_its_tile():
    @smalt.kernel
    def from_the_end(x, out):
        out.tile((0, 0), (4, 64))[:] = smalt.cumulative_max(load(x.tile((0, 0), (4, 64)))[:, ::-1], 1)[:, ::-1]

    x = -random.random((3, 50), np.float32)
    from_the_end(x, out := np.empty_like(x))
    assert np.array_equal(out, np.maximum.accumulate(x[:, ::-1], 1)[:, ::-1])
