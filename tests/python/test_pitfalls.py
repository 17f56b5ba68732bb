"""Faults that tile-kernel tools are known for. Those of waits and fences have a file of their own."""

import itertools
import mmap
import types

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from reference import BF16, TARGETS, assert_attention, assert_product, card, draw, exact, seeded

import smalt
from smalt import ops

pytestmark = pytest.mark.parametrize("target", TARGETS)
MAP_NORESERVE = 0x4000


@smalt.kernel
def product(a, b, c, *, stages=0):
    for i, j in smalt.tiles(c, (128, 64), cluster_blocks=1):
        total = smalt.Accumulator((128, 64))
        for x, y in smalt.pipeline(a.tile_row(i, (128, 32)), b.tile_column(j, (32, 64)), stages=stages):
            smalt.mma(total, x, y)
        c.tile((i, j), (128, 64))[:] = total.value()


def sparse(count, dtype):
    """Address space that takes memory only where it is touched."""
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE), dtype)


@pytest.mark.parametrize(("stages", "steps"), [(4, 0), (4, 1), (4, 3), (1, 3), (2, 3)])
def test_short_pipelines_carry_on_from_tile_to_tile(target, stages, steps):
    random = seeded(target)
    a, b, c = draw(random, 384, 32 * steps), draw(random, 32 * steps, 64), np.full((384, 64), np.nan, np.float32)
    product(a, b, c, stages=stages, target=card(target, 1))
    assert_product(c, a, b)


def test_a_product_reads_what_ordinary_stores_left(target):
    @smalt.kernel
    def square(a, c):
        staged, total = smalt.shared((64, 64), smalt.f16), smalt.Accumulator((64, 64))
        staged[:] = smalt.load(a.tile((0, 0), (64, 64)))
        smalt.sync_threads()
        smalt.mma(total, staged, staged)
        c.tile((0, 0), (64, 64))[:] = total.value()

    a, c = draw(seeded(target), 64, 64), np.empty((64, 64), np.float32)
    square(a, c, target=target)
    assert_product(c, a, a)


def test_one_pipeline_mixes_ways_of_copying(target):
    @smalt.kernel
    def add(x, y, out):
        ring = smalt.Ring(stages=3)
        for i in smalt.range(x.shape[0] // 8):
            a, b = ring.fetch([x.tile((i, 0), (8, 256)), y.tile((i, 0), (8, 256))])
            out.tile((i, 0), (8, 256))[:] = smalt.load(a) + smalt.load(b)

    random = seeded(target)
    x, y = draw(random, 64, 250, dtype=np.float32), draw(random, 64, 252, dtype=np.float32)
    add(x, y, out := np.empty_like(x), target=target)
    assert np.array_equal(out, x + y[:, :250])


def test_tiny_stages_that_start_anywhere(target):
    @smalt.kernel
    def copy(x, start, out):
        ring = smalt.Ring(stages=3)
        for i in smalt.range(7):
            out.tile((i,), (8,))[:] = smalt.load(ring.fetch(x[1].slice(0, start + 8 * i, 8)))

    x = draw(seeded(target), 2, 256, dtype=BF16)
    for start in (128, 130, 131):
        copy(x, start, out := np.empty(56, BF16), target=target)
        assert np.array_equal(out, x[1, start : start + 56])


def test_partial_tiles_touch_nothing_around_them(target):
    random = seeded(target)
    for m, n, k in [(129, 65, 17), (4, 21, 64)]:
        a, b = np.full((m + 8, 96), np.nan, BF16), np.full((96, 96), np.nan, BF16)
        a[:m, :k], b[:k, :n] = draw(random, m, k), draw(random, k, n)
        whole = np.full((m + 8, 128), -768, BF16)
        product(a[:m, :k], b[:k, :n], whole[:m, :n], target=target)
        assert_product(whole[:m, :n], a[:m, :k], b[:k, :n])
        assert np.all(whole[m:] == -768) and np.all(whole[:, n:] == -768)


def test_strides_and_alignment_are_checked_on_each_call(target):
    random = seeded(target)
    whole, b = draw(random, 80, 160), draw(random, 64, 40)
    for a in (
        whole[:40, :64],
        whole[:40, 1:65],
        whole[:64, :40].T,
        whole[:40, :128:2],
        whole[::-2, 63::-1],
        np.broadcast_to(whole[0, :64], (40, 64)),
    ):
        assert_product(ops.matmul(a, b, target=target), a, b)


def test_offsets_past_32_bits(target):
    random = seeded(target)
    x, out = (as_strided(sparse(2**31 + 64, np.float16), (3, 64), (2**31, 2)) for _ in "xy")
    x[:], b = draw(random, 3, 64), draw(random, 64, 64)
    assert_product(ops.matmul(x, b, out=out, target=target), x, b)
    np.testing.assert_array_equal(ops.softmax(x, out=out, target=target), ops.softmax(x.copy(), target=target))

    @smalt.kernel
    def last(x, out):
        out[0] = smalt.load(x[x.shape[0] - 1, x.shape[1] - 1])

    many = sparse(2**31 + 6, np.uint8)
    many[-1] = 77
    last(many.reshape(2, -1), found := np.zeros(1, np.uint8), target=target)
    assert found[0] == 77
    with pytest.raises(smalt.Error, match="extent above"):
        last(many[None], found, target=target)


@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_16_bit_arithmetic_rounds_once(target, dtype):
    @smalt.kernel
    def work(x, y, out):
        a, b = smalt.load(x.tile((0,), (999,))), smalt.load(y.tile((0,), (999,)))
        for row, result in enumerate([a + b, a - b, a * b, smalt.fma(a, b, -2), a * 0.1, a < b]):
            out[row].tile((0,), (999,))[:] = result

    random = seeded(target)
    x, y = draw(random, 2, 999, dtype=dtype)
    x[:6], y[:6] = [2.5, -5, -0.0, 0, np.inf, 2**-20], [2, -2, 0, -0.0, 1, 2**-3]
    work(x, y, out := np.empty((6, 999), dtype), target=target)
    a, b = exact(x), exact(y)
    wanted = np.array([a + b, a - b, a * b, a * b - 2, x.astype(np.float32) * np.float32(0.1), a < b]).astype(dtype)
    assert out.tobytes() == wanted.tobytes()


def test_a_stored_tile_is_loaded_in_another_layout(target):
    @smalt.kernel
    def turn(x, scratch, out):
        scratch.tile((0, 0), (64, 64))[:] = smalt.load(x.tile((0, 0), (64, 64)))
        out.tile((0, 0), (64, 32))[:] = smalt.load(scratch.T.tile((0, 0), (64, 64))[:, ::2])

    x = draw(seeded(target), 64, 64)
    turn(x, np.empty_like(x), out := np.empty((64, 32), x.dtype), target=target)
    assert np.array_equal(out, x.T[:, ::2])


def test_a_middle_axis_is_reduced_and_broadcast(target):
    @smalt.kernel
    def centre(x, out):
        tile = smalt.load(x.tile((0, 0, 0), (4, 128, 32)))
        out.tile((0, 0, 0), (4, 128, 32))[:] = tile - smalt.max(tile, 1, keep_dims=True)

    x = draw(seeded(target), 4, 128, 32, dtype=np.float32)
    centre(x, out := np.empty_like(x), target=target)
    assert np.array_equal(out, x - x.max(1, keepdims=True))


def test_a_large_tile_for_few_threads_is_refused(target, raises):
    @smalt.kernel(warps=1)
    def copy(x, out):
        out.tile((0, 0), (128, 256))[:] = smalt.load(x.tile((0, 0), (128, 256)))

    with raises("registers-exceeded", "the limit is 512"):
        copy(np.ones((1, 1)), np.ones((1, 1)), target=target)


def test_a_far_index_does_not_wrap_around_to_the_start(target):
    @smalt.kernel
    def touch(x, index, out):
        out[0] = smalt.sum(smalt.load(x.tile((index,), (8,))), 0) + smalt.load(x.tiled((4,))[index, 0])
        x.tile((index,), (8,))[:] = 0

    for index in (2**29, 2**30, -(2**31), 2**32, -1):
        touch(x := np.ones(16, np.float32), index, out := np.ones(1, np.float32), target=target)
        assert x.all() and not out.any()


def test_a_slice_and_a_loop_may_end_at_the_largest_i32(target):
    @smalt.kernel
    def run(x, end, out):
        out[0] = smalt.sum(smalt.load(x.slice(0, 3, end).tile((0,), (16,))), 0)
        turns = 0
        for _ in smalt.range(1, end, 2**30):
            turns += 1
        out[1] = turns

    run(np.ones(10, np.int32), 2**31 - 1, out := np.zeros(2, np.int32), target=target)
    assert out.tolist() == [7, 2]


def test_groups_with_nothing_to_do(target):
    random = seeded(target)
    a, b = draw(random, 130, 72), draw(random, 4, 72, 40)
    got = ops.grouped_matmul(a, b, np.int32([0, 1, 0, 129]), target=card(target, 3))
    assert_product(got[:1], a[:1], b[1])
    assert_product(got[1:], a[1:], b[3])


def test_sizes_that_are_tiny_or_no_power_of_two(target):
    random = seeded(target)
    q, k, v = draw(random, 3, 1, 2, 70, 96)
    assert_attention(*ops.attention(q, k, v, return_lse=True, target=target), q, k, v)
    x = exact(draw(random, 8))
    np.testing.assert_allclose(ops.softmax(x.astype(np.float32), target=target), np.exp(x) / np.exp(x).sum(), 2e-6)


def test_odd_strides_and_empty_axes(target):
    random = seeded(target)
    a, b = draw(random, 40, 511, dtype=BF16), draw(random, 40, 511, dtype=BF16).T
    assert_product(ops.matmul(a, b, target=target), a, b)
    assert ops.matmul(a[:0], b, target=target).shape == (0, 40)
    bias = np.float32([-1, 0, 1, 2])
    got = ops.matmul(a[:4, :0], b[:0, :4], bias=bias, activation="relu", target=target)
    assert got.tolist() == [[0, 0, 1, 2]] * 4
    row = as_strided(a, (1, 511), (6, 2))  # The stride of an axis of 1 means nothing.
    assert_product(ops.matmul(row, b, target=target), a[:1], b)


def test_a_branch_of_one_warp_leaves_the_others_state(target):
    @smalt.kernel(warps=4)
    def walk(out):
        state = types.SimpleNamespace(total=smalt.Value(1), turns=smalt.Value(0))
        for i in smalt.range(6):

            @smalt.when(smalt.warp_index() == i % 3)
            def _(i=i):
                state.total = state.total * 3 + i

            state.turns += state.total
        smalt.one_lane_per_warp(lambda: smalt.store(out[smalt.warp_index()], state.turns))

    def turns_of(warp):
        return sum(list(itertools.accumulate(range(6), lambda t, i: t * 3 + i if warp == i % 3 else t, initial=1))[1:])

    walk(out := np.zeros(4, np.int32), target=target)
    assert out.tolist() == [turns_of(warp) for warp in range(4)]


def test_a_shared_tile_is_sliced_in_steps(target):
    @smalt.kernel
    def thin(x, out):
        for (tile,) in smalt.pipeline(x.tile_row(0, (64, 64))):
            out.tile((0, 0), (32, 32))[:] = smalt.load(tile[1::2, ::2])

    x = draw(seeded(target), 64, 64)
    thin(x, out := np.empty((32, 32), x.dtype), target=target)
    assert np.array_equal(out, x[1::2, ::2])


def test_a_changed_constant_flag_or_function_gives_a_new_kernel(target):
    settings = types.SimpleNamespace(width=128, negates=False, finish=lambda x: x)

    @smalt.kernel
    def count(out):
        total = smalt.sum(smalt.full((settings.width,), 1, smalt.i32), 0)
        out[0] = settings.finish(-total if settings.negates else total)

    out = np.zeros(1, np.int32)
    for change, wanted in [({}, 128), ({"width": 256}, 256), ({"negates": True}, -256), ({"finish": abs}, 256)]:
        vars(settings).update(change)
        count(out, target=target)
        assert out[0] == wanted
    assert all(f".target {each}" in count.compile(out, target=each).ptx for each in (target, "sm_80", "sm_90a"))


def test_the_library_works_in_place(target):
    random = seeded(target)
    for m, n, k in [(129, 72, 40), (5, 64, 2048)]:  # The second splits K.
        a, b, c = draw(random, m, k), draw(random, k, n), draw(random, m, n)
        wanted = ops.matmul(a, b, residual=c, target=target)
        assert np.array_equal(ops.matmul(a, b, residual=c, out=c, target=target), wanted)
    for length in (77, 40000, 300000):
        x, weight = draw(random, 2, length, dtype=np.float32), draw(random, length)
        for op, others in [(ops.softmax, ()), (ops.layer_norm, (weight, weight))]:
            wanted = op(x, *others, target=target)
            assert np.array_equal(op(x, *others, out=x, target=target), wanted)
