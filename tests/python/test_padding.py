"""Padding in indices, atomics and loops. tests/passes/padding_test.cpp has reductions and products."""

import itertools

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


UPDATES = {
    "of a slice": lambda a, t: smalt.update_slice(a, 1, 0, a[:, 0:4] + t),
    "row by row": lambda a, t: smalt.concatenate([a[0:1] + t[0:1], a[1:2] + t[1:2]], 0),
    "transposed": lambda a, t: smalt.transpose(smalt.transpose(a) + smalt.transpose(t)),
    "reshaped": lambda a, t: smalt.reshape(smalt.reshape(a, (2, 1, 4)) + t[:, None, :], (2, 4)),
}


@pytest.mark.parametrize("form", UPDATES)
def test_an_update_may_move_the_variables_elements(form):
    @smalt.kernel
    def total(x, out, *, form):
        sums = smalt.full((2, 4), 0, smalt.i32)
        for j in smalt.range(2):
            sums = UPDATES[form](sums, load(x.tile((0, j), (2, 4))) + 1)
        out.tile((0,), (2,))[:] = smalt.sum(sums, 1)

    x = random.integers(0, 99, (2, 6), np.int32)
    total(x, out := np.zeros(2, np.int32), form=form)
    assert np.array_equal(out, (x + 1).sum(1))


@pytest.mark.parametrize("rows", [1, 4])
@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("unrolled", [False, True])
def test_each_step_of_an_unrolled_recurrence_is_an_update(rows, backwards, unrolled):
    def step(h, c, x):
        c = c * 3 + (h ^ x)
        return (c + h + x) % 1009, c % 1013

    @smalt.kernel
    def recur(x, out, *, rows, backwards, unrolled):
        state = [smalt.full((rows,), 1, smalt.i32) for _ in "hc"]
        for j in smalt.range(3):
            chunk = load(x.tile((0, 2 - j if backwards else j), (rows, 4))) + 1
            for column in (range if unrolled else smalt.range)(4):
                state[:] = step(*state, chunk[:, 3 - column if backwards else column])
        out.tile((0,), (rows,))[:] = state[0]

    x = random.integers(0, 99, (rows, 10), np.int32)
    recur(x, out := np.zeros(rows, np.int32), rows=rows, backwards=backwards, unrolled=unrolled)
    state = 1, 1
    for column in x.T[:: -1 if backwards else 1]:
        state = step(*state, column + 1)
    assert np.array_equal(out, state[0])


@pytest.mark.parametrize("length", [3, 6, 11, 14])
def test_a_variable_is_reduced_between_updates(length):
    @smalt.kernel
    def running(x, out):
        most = smalt.full((4,), 0, smalt.i32)
        for j in smalt.range(2):
            for half in range(2):
                most = smalt.maximum(most, load(x.tile((2 * j + half,), (4,))) + 1)
                out[2 * j + half] = smalt.sum(most + 1, 0)

    x = random.integers(0, 99, length, np.int32)
    running(x, out := np.zeros(4, np.int32))
    most = np.maximum.accumulate(np.pad(x + 2, (0, 16 - length)).reshape(4, 4))
    assert np.array_equal(out, most.sum(1))


def test_sums_of_loaded_tiles_may_take_any_route():
    @smalt.kernel
    def total(x, out):
        even, odd = (smalt.full((4,), 0, smalt.i32) for _ in range(2))
        whole = x.shape[0] // 4
        for j in smalt.range(whole + 1):
            even, odd = odd, even + load(x.tile((j,), (4,)))
        out[0] = smalt.sum(even) + smalt.sum(odd)
        sums = smalt.full((4,), 0, smalt.i32)
        for j in smalt.range(whole):
            sums += load(x.tile((j,), (4,)))
        out[1] = smalt.sum(sums + load(x.tile((whole,), (4,))))

    x = random.integers(1, 99, 10, np.int32)
    total(x, out := np.zeros(2, np.int32))
    assert list(out) == [x.sum()] * 2


def test_an_update_may_go_through_another_variable():
    def add_if(condition, total, tile):
        @smalt.when(condition)
        def _():
            nonlocal total
            total += tile

        return total

    @smalt.kernel
    def total(x, out):
        sums = smalt.full((4,), 0, smalt.i32)
        for j in smalt.range(3):
            sums = add_if(j != 1, sums, load(x.tile((j,), (4,))) + 1)
        out[0] = smalt.sum(sums)

    x = random.integers(1, 99, 10, np.int32)
    total(x, out := np.zeros(1, np.int32))
    assert out[0] == (x[:4] + 1).sum() + (x[8:] + 1).sum()


def test_a_statement_that_meets_no_padding_is_not_undone_by_the_next():
    @smalt.kernel
    def log_sum_exp(x, out):
        top, totals = smalt.Value(-1e30), smalt.full((4,), 0, smalt.f32)
        for j in smalt.range(2):
            tile = load(x.tile((j,), (4,)))
            new_top = smalt.maximum(top, smalt.max(tile))
            totals *= smalt.exp(top - new_top)
            totals += smalt.exp(tile - new_top)
            top = new_top
        out[0] = smalt.log(smalt.sum(totals)) + top

    log_sum_exp(x := np.float32([0, 1, 2, 3, 10]), out := np.zeros(1, np.float32))
    assert out[0] == pytest.approx(np.log(np.exp(exact(x)).sum()), 1e-6)


@pytest.mark.parametrize("walk", [smalt.range, range])
@pytest.mark.parametrize("target", TARGETS)
def test_columns_that_are_padding_add_nothing_to_an_accumulator(walk, target):
    @smalt.kernel
    def fold(a, b, out):
        sums = smalt.Accumulator((16, 8))
        for j in walk(2):
            smalt.mma(sums, load(a.tile((0, 0), (16, 16))), load(b.tile((0, 1 - j), (16, 8))) + 1)
        out.tile((0,), (16,))[:] = smalt.sum(sums.value(), 1)

    a, b = (seeded(target).integers(-3, 4, (16, columns)).astype(np.float16) for columns in (16, 12))
    fold(a, b, out := np.zeros(16, np.float32), target=target)
    assert np.array_equal(out, (exact(a) @ (exact(b) + 1)).sum(1))


@pytest.mark.parametrize("target", TARGETS)
def test_any_view_of_a_stage_has_its_padding(target):
    @smalt.kernel
    def greatest(x, out):
        stage = smalt.Ring().fetch(x.tile((0, 0), (8, 32)))
        for index, view in enumerate([stage.reshaped((8, 2, 16)), stage.tiled((8, 16)), stage.reshaped((256,))]):
            out[index] = smalt.max(load(view))

    x = -seeded(target).integers(1, 99, (7, 20)).astype(np.float32)
    greatest(x, out := np.zeros(3, np.float32), target=target)
    assert list(out) == [x.max()] * 3


def test_padding_that_an_update_fills_is_still_skipped():
    @smalt.kernel
    def total(x, out):
        sums, products = smalt.full((16, 16), 0, smalt.f32), smalt.Accumulator((16, 16))
        for _ in smalt.range(2):
            tile = load(x.tile((0, 0), (16, 16)))
            sums += tile
            sums += 1
            smalt.mma(products, tile, tile)
            products.set(products.value() + 1)
        out[0], out[1] = smalt.sum(sums), smalt.sum(products.value())

    x = random.integers(-3, 4, (5, 5)).astype(np.float16)
    total(x, out := np.zeros(2, np.float32))
    assert list(out) == [2 * (exact(x) + 1).sum(), 2 * (exact(x) @ exact(x) + 1).sum()]


@pytest.mark.parametrize("by_columns", [False, True])
def test_an_update_skips_what_the_one_that_it_builds_on_did(by_columns):
    @smalt.kernel
    def recur(x, out):
        state, total = (smalt.full((4,), 0, smalt.i32) for _ in range(2))
        for j in smalt.range(3):
            rows = load(x.tile((0, j), (1, 4)))
            for step in [smalt.broadcast(rows[:, c], (4,)) for c in range(4)] if by_columns else [rows[0]]:
                state += step
                state = state * 3 % 101
                total += state
        out[0] = smalt.sum(total)

    x = random.integers(1, 99, (1, 10), np.int32)
    recur(x, out := np.zeros(1, np.int32))
    lanes = [x[0] if by_columns else x[0, lane::4] for lane in range(4)]
    states = (itertools.accumulate(lane, lambda state, step: (state + step) * 3 % 101, initial=0) for lane in lanes)
    assert out[0] == sum(map(sum, states))
