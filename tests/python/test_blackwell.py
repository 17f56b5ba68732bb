"""Each form of sm_100a's hardware level against float64, on the emulator and through ptxas."""

import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2, float8_e8m0fnu

import smalt
from smalt import Contents

random = np.random.default_rng(0)


def run(function, *arrays, blocks=0, sm_count=2, **options):
    kernel = smalt.kernel(function, **options)
    card = smalt.Device.emulator("sm_100a", sm_count=sm_count)
    assert kernel.compile(*arrays, target=card).assemble().blemishes == []
    kernel(*arrays, target=card, blocks=blocks)


def small(shape, dtype):
    """Integers, so that every product and sum is exact."""
    return random.integers(0 if dtype == np.uint8 else -3, 4, shape).astype(np.float32).astype(dtype)


def exact(array):
    return array.astype(np.float64)


def staged(ref, shape, index, **options):
    buffer = smalt.shared(shape, smalt.tf32 if ref.dtype == smalt.f32 else ref.dtype, **options)
    buffer[...] = smalt.load(ref.as_(buffer.dtype).tile(index, shape))
    return buffer


def pack_fp4(numbers):
    codes = numbers.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    return codes[:, ::2] | codes[:, 1::2] << 4


def pruned(shape, dtype):
    group = 2 if dtype == np.float32 else 4
    rank = random.random((shape[0], -(-shape[1] // group), group)).argsort(-1).reshape(shape[0], -1)
    return np.where(rank[:, : shape[1]] < group // 2, exact(small(shape, dtype)), 0).astype(np.float32).astype(dtype)


def issue_and_store(out, sum_, issue, *, is_collective, by_rows=False):
    done = smalt.Barriers(1, 1)
    smalt.sync_threads()
    if is_collective:
        smalt.sync_cluster()
    smalt.when(smalt.cluster_rank() == 0, lambda: smalt.one_thread(lambda: issue(done[0])))
    done[0].wait(0)
    out.tile((smalt.cluster_rank(), 0), sum_.shape)[...] = smalt.load(sum_, by_rows=by_rows)


DENSE = [
    # Operands, accumulator, rows in a block, N, blocks, where A is, and which operands are MN-major.
    (np.float16, np.float16, smalt.f32, 128, 24, 1, "shared", ""),
    (np.float16, np.float16, smalt.f16, 128, 64, 1, "stored", "b"),
    (bfloat16, bfloat16, smalt.f32, 64, 128, 1, "shared", "ab"),
    (bfloat16, bfloat16, smalt.f32, 64, 40, 1, "stored", ""),
    (bfloat16, bfloat16, smalt.f32, 128, 256, 2, "copied", "b"),
    (np.float16, np.float16, smalt.f32, 64, 96, 2, "shared", "a"),
    (np.float32, np.float32, smalt.f32, 128, 32, 1, "copied", ""),
    (np.float32, np.float32, smalt.f32, 64, 32, 1, "stored", ""),
    (float8_e4m3fn, float8_e5m2, smalt.f32, 128, 64, 1, "shared", "ab"),
    (float8_e5m2, float8_e4m3fn, smalt.f16, 128, 64, 2, "stored", ""),
    (np.int8, np.uint8, smalt.i32, 128, 48, 1, "stored", "b"),
    (np.uint8, np.int8, smalt.i32, 64, 64, 2, "shared", ""),
]


@pytest.mark.parametrize(("a_type", "b_type", "sum_type", "m", "n", "blocks", "a_place", "transposed"), DENSE)
def test_dense_products(a_type, b_type, sum_type, m, n, blocks, a_place, transposed):
    k, mode = 64, {"is_collective": blocks == 2}

    def kernel(a, b, out, accumulates):
        left = staged(a, (m, k), (smalt.cluster_rank(), 0), is_column_major="a" in transposed)
        right = staged(b, (k, n // blocks), (0, smalt.cluster_rank()), is_column_major="b" not in transposed)
        sum_ = smalt.tensor_memory((m, n), sum_type, **mode)
        smalt.store(sum_, 5)
        held = left if a_place == "shared" else smalt.tensor_memory((m, k), left.dtype, is_packed=True, **mode)
        if a_place == "stored":
            smalt.sync_threads()
            smalt.store(held, smalt.load(left))

        def issue(done):
            if a_place == "copied":
                smalt.tcgen05_copy(held, left)
            smalt.tcgen05_mma(sum_, held, right, accumulate=accumulates != 0, barrier=done)

        issue_and_store(out, sum_, issue, **mode)

    a, b = small((m * blocks - 3, k - 5), a_type), small((k - 5, n - 1), b_type)
    for accumulates in (0, 1):
        out = np.zeros((len(a), n - 1), np.float32)
        run(kernel, a, b, out, accumulates, warps=8 if n in (48, 256) else 4, cluster_blocks=blocks)
        np.testing.assert_array_equal(out, exact(a) @ exact(b) + 5 * accumulates)


def test_512_columns():
    def kernel(a, b, out):
        left, right = staged(a, (128, 16), (0, 0)), staged(b, (16, 512), (0, 0))
        sum_, done = smalt.tensor_memory((128, 512), smalt.f32), smalt.Barriers(1, 1)
        smalt.sync_threads()
        smalt.one_thread(lambda: smalt.tcgen05_mma(sum_, left, right, accumulate=False, barrier=done[0]))
        done[0].wait(0)
        for j in smalt.range(8):
            out.tile((0, j), (128, 64))[...] = smalt.load(sum_.columns(j * 64, 64))

    a, b, out = small((128, 16), np.float16), small((16, 512), np.float16), np.zeros((128, 512), np.float32)
    run(kernel, a, b, out, warps=4)
    np.testing.assert_array_equal(out, exact(a) @ exact(b))


def scales_for(rows, count, dtype):
    return (2.0 ** random.integers(-2, 3, (rows, count)) * (1.5 if dtype == float8_e4m3fn else 1)).astype(dtype)


@pytest.mark.parametrize(
    ("is_fp4", "scale_type", "block", "m", "n", "blocks", "is_sparse"),
    [
        (False, float8_e8m0fnu, 32, 128, 256, 1, False),
        (False, float8_e8m0fnu, 32, 128, 64, 2, False),
        (False, float8_e8m0fnu, 32, 64, 256, 2, False),
        (False, float8_e8m0fnu, 32, 64, 128, 2, False),
        (False, float8_e8m0fnu, 64, 128, 128, 1, True),
        (True, float8_e8m0fnu, 32, 128, 128, 1, False),
        (True, float8_e8m0fnu, 16, 128, 256, 2, False),
        (True, float8_e4m3fn, 16, 128, 128, 1, False),
        (True, float8_e4m3fn, 32, 128, 128, 2, True),
    ],
)
def test_scaled_products(is_fp4, scale_type, block, m, n, blocks, is_sparse):
    mode, depth = {"is_collective": blocks == 2}, 256 if is_sparse else 128  # In bytes.
    k = depth * (2 if is_fp4 else 1)
    count, b_group = k // block, n // 2 if m == 64 else 128

    def kernel(a, b, a_scales, b_scales, metadata, out):
        rank = smalt.cluster_rank()
        a, b = (each.as_(smalt.e2m1x2) if is_fp4 else each for each in (a, b))
        left, right = staged(a, (m, 128), (rank, 0)), staged(b, (depth, n // blocks), (0, rank), is_column_major=True)
        sources = [
            staged(a_scales, (1, count, 128), (rank, 0, 0), swizzle=0),
            staged(b_scales, (-(-n // b_group), count, 128), (0, 0, 0), swizzle=0),
        ]
        sum_ = smalt.tensor_memory((m, n), smalt.f32, **mode)
        b_contents = Contents.split_scales if m == 64 else Contents.scales
        held = {
            "a_scales": smalt.tensor_memory((m, count), a_scales.dtype, contents=Contents.scales, **mode),
            "b_scales": smalt.tensor_memory((n, count), b_scales.dtype, contents=b_contents, **mode),
        }
        if is_sparse:
            sources.append(staged(metadata, (128, 32), (rank, 0)))
            held["metadata"] = smalt.tensor_memory((128, 32), smalt.u8, is_packed=True, **mode)

        def issue(done):
            for destination, source in zip(held.values(), sources, strict=True):
                smalt.tcgen05_copy(destination, source)
            smalt.tcgen05_mma(sum_, left, right, accumulate=False, barrier=done, **held)

        issue_and_store(out, sum_, issue, **mode)

    rows = m * blocks - 7
    a, b = small((rows, k), np.float32), small((n - 3, k), np.float32)
    if is_sparse:
        a *= (pruned((rows, depth), np.float16) != 0).repeat(k // depth, 1)
    a_scales, b_scales = scales_for(rows, count, scale_type), scales_for(n - 3, count, scale_type)
    expected = (a * exact(a_scales).repeat(block, 1)) @ (b * exact(b_scales).repeat(block, 1)).T
    a, b = (pack_fp4(each + 0) if is_fp4 else each.astype(float8_e4m3fn) for each in (a, b))
    a, metadata = smalt.ops.compress_sparse(a) if is_sparse else (a, None)
    arranged = smalt.ops.arrange_scales(a_scales, group_rows=m), smalt.ops.arrange_scales(b_scales, group_rows=b_group)
    out = np.zeros(expected.shape, np.float32)
    run(kernel, a, b.T, *arranged, metadata, out, warps=8, cluster_blocks=blocks)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("warps", [4, 8])
@pytest.mark.parametrize(
    ("rows", "dtype", "is_packed"),
    [
        (128, np.float32, False),
        (128, np.float16, True),
        (128, np.float16, False),
        (64, np.int8, True),
        (64, np.int32, False),
    ],
)
def test_a_batch_of_three_folds_into_columns(rows, dtype, is_packed, warps):
    def kernel(x, folded, picked, index):
        memory = smalt.tensor_memory((3, rows, 32), x.dtype, is_packed=is_packed)
        for batch in smalt.range(3):
            smalt.store(memory[batch], smalt.load(x[batch].tile((0, 0), (rows, 32))))
        smalt.sync_threads()
        whole = memory.collapse_batch()
        folded.tile((0, 0), (rows, 96))[...] = smalt.load(whole, by_rows=rows == 128)
        picked.tile((0, 0), (rows, 32))[...] = smalt.load(whole.expand_batch((3,))[index])

    x = random.integers(-99, 99, (3, rows, 32)).astype(dtype)
    folded, picked = np.zeros((rows, 96), dtype), np.zeros((rows, 32), dtype)
    run(kernel, x, folded, picked, 2, warps=warps)
    np.testing.assert_array_equal(folded, np.hstack(x))
    np.testing.assert_array_equal(picked, x[2])


def test_a_union_overlays_its_groups():
    def kernel(x, out):
        spec = smalt.TensorMemorySpec
        (words,), (low, high) = smalt.tensor_memory_union(
            [[spec((128, 32), smalt.u32)], [spec((128, 32), smalt.u16, is_packed=True)] * 2]
        )
        smalt.store(words, smalt.load(x.tile((0, 0), (128, 32))))
        for index, half in enumerate((low, high)):
            out.tile((0, index), (128, 32))[...] = smalt.load(half)

    x, out = random.integers(0, 2**32, (128, 32), np.uint32), np.zeros((128, 64), np.uint16)
    run(kernel, x, out)
    np.testing.assert_array_equal(out, x.view(np.uint16))


@pytest.mark.parametrize("width", [16, 128])
def test_gather_and_scatter(width):
    def kernel(x, sources, destinations, out):
        buffer, landed = smalt.shared((16, width), x.dtype), smalt.Barriers(1, 1)

        @smalt.one_thread
        def _():
            landed[0].arrive_expecting(16 * width * 2)
            smalt.tma_gather(buffer, x[:, 8 : 8 + width], [smalt.load(sources[row]) for row in range(16)], landed[0])
            landed[0].wait(0)
            smalt.tma_scatter(out[:, 0:width], [smalt.load(destinations[row]) for row in range(16)], buffer)
            smalt.tma_commit()
            smalt.tma_wait(0)

    x, out = small((50, 136), np.float16), np.zeros((40, width), np.float16)
    sources, destinations = random.integers(0, 50, 16, np.int32), random.permutation(40)[:16].astype(np.int32)
    run(kernel, x, sources, destinations, out)
    expected = np.zeros_like(out)
    expected[destinations] = x[sources, 8 : 8 + width]
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("cluster_blocks", [1, 2])
def test_work_stealing_does_each_block_once(cluster_blocks):
    def kernel(counts, doers):
        smalt.shared((160, 1024), smalt.u8)  # So that one block fills a multiprocessor.
        work = smalt.WorkStealing(5)

        def count(block):
            smalt.one_thread(lambda: smalt.atomic(smalt.Atomic.add, counts[block], 1))

        def sign(block):
            smalt.one_thread(lambda: smalt.store(doers[block], smalt.block_index()))

        roles = [(4, lambda: work.for_each(count, asks=False)), (1, lambda: work.for_each(sign))]
        smalt.specialize([smalt.Role(warps, 0, body) for warps, body in roles])

    counts, doers = np.zeros(30, np.int32), np.zeros(30, np.int32)
    run(kernel, counts, doers, blocks=30, cluster_blocks=cluster_blocks)
    assert counts.tolist() == [1] * 30
    assert len(set(doers)) < 30 and (doers % cluster_blocks == np.arange(30) % cluster_blocks).all()


def test_casts_of_the_scaled_formats():
    def kernel(codes, numbers, from_fp4, from_scale, to_fp4, to_scale):
        byte, number = smalt.load(codes[0:256]), smalt.load(numbers[0:512])
        from_fp4[0:512] = smalt.bitcast(byte, smalt.e2m1)
        from_scale[0:256] = smalt.bitcast(byte, smalt.ue8m0)
        to_fp4[0:256] = smalt.bitcast(number.astype(smalt.e2m1), smalt.u8)
        to_scale[0:512] = smalt.cast(abs(number), smalt.ue8m0, smalt.Rounding.upward)

    codes, numbers = np.arange(256, dtype=np.uint8), np.linspace(-7, 7, 512, dtype=np.float32)
    results = [np.zeros(512, np.float32), np.zeros(256, np.float32), np.zeros(256, np.uint8), np.zeros(512, np.float32)]
    run(kernel, codes, numbers, *results)
    nibbles = np.stack([codes & 15, codes >> 4], 1).ravel()
    expected = [nibbles.view(ml_dtypes.float4_e2m1fn), codes.view(float8_e8m0fnu), pack_fp4(numbers[None])[0]]
    for result, wanted in zip(results, [*expected, 2 ** np.ceil(np.log2(abs(numbers)))], strict=True):
        np.testing.assert_array_equal(result, wanted.astype(np.float32))


def multiplying(sum_shape, a_shape, b_shape, *, is_collective=False, is_sparse=False, target="sm_100a"):
    def kernel(out):
        mode = {"is_collective": is_collective}
        sum_ = smalt.tensor_memory(sum_shape, smalt.f32, **mode)
        metadata = smalt.tensor_memory((128, 16), smalt.u8, is_packed=True, **mode) if is_sparse else None
        a, b = smalt.shared(a_shape, smalt.f16), smalt.shared(b_shape, smalt.f16)
        smalt.one_thread(lambda: smalt.tcgen05_mma(sum_, a, b, metadata=metadata))

    smalt.kernel(kernel, cluster_blocks=2).compile(np.zeros(1), target=target)


@pytest.mark.parametrize(
    ("shapes", "mode", "phrases"),
    [
        (((128, 96), (128, 64), (64, 128)), {}, ["128 x 96", "128 x 64", "64 x 128", "make the accumulator 128 x 128"]),
        (((128, 256), (128, 64), (64, 128)), {}, ["belongs to a collective product", "accumulator 128 x 128"]),
        (((128, 128), (128, 64), (64, 128)), {"is_collective": True}, ["belongs to a single-block", "128 x 256"]),
        (((128, 128), (128, 32), (64, 128)), {}, ["belongs to a sparse product", "make the left operand 128 x 64"]),
        (((128, 128), (128, 64), (64, 128)), {"is_sparse": True}, ["belongs to a dense product", "128 x 32"]),
    ],
)
def test_a_misfit_names_the_shapes_and_the_other_mode(raises, shapes, mode, phrases):
    with raises("shape-mismatch", *phrases, source="tcgen05_mma"):
        multiplying(*shapes, **mode)


def test_other_targets_name_the_portable_form(raises):
    with raises("unsupported-target", "is on sm_100a, not on sm_90a", "mma()", source="tensor_memory"):
        multiplying((128, 128), (128, 64), (64, 128), target="sm_90a")


@pytest.mark.parametrize(("m", "n", "k"), [(300, 520, 800), (1, 9, 40), (130, 70, 0)])
@pytest.mark.parametrize("form", ["mxfp8", "mxfp4", "nvfp4"])
def test_scaled_matmul(form, m, n, k):
    block, scale_type = (16, float8_e4m3fn) if form == "nvfp4" else (32, float8_e8m0fnu)
    narrow = float8_e4m3fn if form == "mxfp8" else ml_dtypes.float4_e2m1fn
    a, b = (random.standard_normal((rows, k)).astype(narrow) for rows in (m, n))
    scales = [scales_for(rows, -(-k // block), scale_type) for rows in (m, n)]
    x, y = (exact(each) * exact(scale).repeat(block, 1)[:, :k] for each, scale in zip((a, b), scales, strict=True))
    a, b = (each if form == "mxfp8" else pack_fp4(each) for each in (a, b))
    card = smalt.Device.emulator("sm_100a", sm_count=2)
    for right in (b.T, b.T.copy()):
        result = smalt.ops.scaled_matmul(a, right, *scales, out_dtype="float32", target=card)
        np.testing.assert_allclose(result, x @ y.T, atol=1e-3)


@pytest.mark.parametrize(("m", "n", "k"), [(300, 528, 800), (1, 9, 41)])
@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, float8_e4m3fn, np.int8])
def test_sparse_matmul(dtype, m, n, k):
    a, b = pruned((m, k), dtype), small((k, n), dtype)
    options = {"tf32": dtype == np.float32, "out_dtype": None if dtype == np.int8 else "float32"}
    card = smalt.Device.emulator("sm_100a", sm_count=2)
    for right in (b, np.asfortranarray(b)):
        result = smalt.ops.sparse_matmul(smalt.ops.compress_sparse(a), right, target=card, **options)
        np.testing.assert_array_equal(result, exact(a) @ exact(b))


def test_a_dense_matrix_is_not_compressed(raises):
    with raises("invalid-argument", "row 1 has 3 nonzeros among columns 4 to 7", source="compress_sparse"):
        smalt.ops.compress_sparse(np.array([[1, 1, 0, 0] * 2, [0, 0, 0, 0, 1, 1, 0, 1]], np.float16))
