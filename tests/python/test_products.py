import math

import numpy as np
import pytest
from reference import BF16, E4M3, E5M2, TARGETS, assert_product, assert_within, card, draw, exact, seeded

import smalt
from smalt import ops

every_target = pytest.mark.parametrize("target", TARGETS)
ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}


def matrix(random, *shape, dtype):
    """In either order."""
    if random.integers(2):
        return draw(random, *shape, dtype=dtype)
    return draw(random, *shape[:-2], shape[-1], shape[-2], dtype=dtype).swapaxes(-1, -2)


def extent(random, most):
    return int(random.choice([random.integers(1, 33), random.integers(1, most), 16 * random.integers(1, most // 16)]))


def names_of(work):
    return [kernel.name for kernel in smalt.kernels_launched_by(work)]


@every_target
def test_matmul_of_every_dtype_with_every_finish(target):
    random = seeded(target)
    pairs = [
        (np.float16,) * 2,
        (BF16,) * 2,
        (np.float32,) * 2,
        (E4M3,) * 2,
        (E5M2, E4M3),
        (np.int8,) * 2,
        (np.uint8, np.int8),
    ]
    for left, right in pairs * 3:
        m, n, k = extent(random, 300), extent(random, 300), extent(random, 1500)
        a, b = matrix(random, m, k, dtype=left), matrix(random, k, n, dtype=right)
        shapes = {
            "a_scale": [(m,), (1,)],
            "b_scale": [(n,), (1, 1)],
            "bias": [(n,), (m, 1)],
            "residual": [(m, n), (n,)],
        }
        given = {
            name: draw(random, *each[random.integers(2)], dtype=np.float32)
            for name, each in shapes.items()
            if random.integers(2)
        }
        activation = random.choice(list(ACTIVATIONS))
        got = ops.matmul(
            a, b, **given, activation=activation, out_dtype=np.float32, target=card(target, int(random.choice([3, 40])))
        )

        scale = exact(given.get("a_scale", 1)).reshape(-1, 1) * exact(given.get("b_scale", 1))
        bias, residual = exact(given.get("bias", 0)), exact(given.get("residual", 0))
        size = np.abs(exact(a)) @ np.abs(exact(b)) * np.abs(scale) + np.abs(bias) + np.abs(residual)
        assert_within(got, ACTIVATIONS[activation](exact(a) @ exact(b) * scale + bias) + residual, 2**-18 * size + 1e-7)


@every_target
def test_batches_broadcast(target):
    random = seeded(target)
    for left, right in [((3,), ()), ((), (3,)), ((2, 1), (3,)), ((2, 1, 2), (1, 3, 2)), ((0,), (1,))]:
        a, b = matrix(random, *left, 20, 600, dtype=BF16), matrix(random, *right, 600, 72, dtype=BF16)
        residual = draw(random, *left, 1, 72)
        got = ops.matmul(a, b, residual=residual, target=card(target, 24))
        assert_within(got, exact(a) @ exact(b) + exact(residual), 2**-18 * 600)


def test_eight_bits_give_whole_numbers_unless_scaled():
    random = seeded("sm_90a")
    a, b = draw(random, 9, 3000, dtype=np.int8), draw(random, 3000, 20, dtype=np.int8)
    whole = ops.matmul(a, b)
    assert whole.dtype == np.int32 and np.array_equal(whole, exact(a) @ exact(b))
    assert (
        ops.matmul(a, b, a_scale=np.ones(1, np.float32)).dtype
        == BF16
        == ops.matmul(a.astype(E4M3), b.astype(E4M3)).dtype
    )


@every_target
def test_f32_keeps_its_accuracy_unless_asked(target):
    random = seeded(target)
    a, b = np.abs(draw(random, 40, 4096, dtype=np.float32)), np.abs(draw(random, 4096, 24, dtype=np.float32))
    assert_product(ops.matmul(a, b, target=card(target, 1)), a, b, 2**-20)
    rough = ops.matmul(a, b, tf32=True, target=target)
    assert_product(rough, a, b, 2**-9)
    assert np.abs(rough / (exact(a) @ exact(b)) - 1).max() > 2**-16

    extremes = np.array([[np.inf], [-np.inf], [np.finfo(np.float32).max], [np.nan], [0], [1]], np.float32)
    with np.errstate(all="ignore"):
        wanted = extremes * np.array([[0.5, 0, -np.inf]], np.float32)
    np.testing.assert_allclose(
        ops.matmul(extremes, np.array([[0.5, 0, -np.inf]], np.float32), target=target), wanted, 2**-20
    )


def test_hoppers_fp8_sums_move_to_f32_at_each_step():
    random = seeded("sm_90a")
    a, b = np.abs(draw(random, 128, 16384, dtype=E4M3)), np.abs(draw(random, 128, 16384, dtype=E4M3)).T
    out = np.empty((128, 128), np.float32)
    (kernel,) = smalt.kernels_launched_by(lambda: ops.matmul(a, b, out=out, target=card("sm_90a", 1)))
    assert_product(out, a, b)
    loop = kernel.ptx[kernel.ptx.index("wgmma.mma_async") :]
    assert (
        loop.count("wgmma.mma_async") == 4
        and loop[: loop.index("bra", loop.index("add.rn.f32"))].count("add.rn.f32") == 64
    )


def test_few_tiles_split_k_and_repeat_bit_for_bit():
    random = seeded("sm_90a")
    a, b = draw(random, 4, 8192), draw(random, 256, 8192).T
    assert names_of(lambda: ops.matmul(a, b)) == ["matmul", "sum_splits"]
    results = [
        ops.matmul(a, b, out_dtype=np.float32, target=smalt.Device.emulator(threads=count)) for count in (1, 2, 3)
    ]
    assert_product(results[0], a, b)
    assert len({each.tobytes() for each in results}) == 1


@every_target
def test_operands_that_are_read_often_are_repacked_if_they_must_be(target):
    random = seeded(target)
    a, b = draw(random, 520, 77), draw(random, 77, 515)
    out = np.empty((520, 515), np.float32)
    assert names_of(lambda: ops.matmul(a, b, out=out, target=card(target))) == ["repack", "repack", "matmul"]
    assert_product(out, a, b)
    a, b = draw(random, 520, 64, dtype=E4M3), draw(random, 64, 32, dtype=E4M3)
    assert_product(ops.matmul(a, b, out_dtype=np.float32, target=card(target)), a, b)


def test_an_epilogue_of_the_authors(raises):
    limit = 1.0

    @ops.fused_matmul
    def gated(tile, gate, offset):
        return smalt.minimum(tile, limit) * gate + offset

    random = seeded("sm_90a")
    for m, k, limit in [(150, 40, 1.0), (3, 4000, 1.0), (150, 40, 2.0)]:
        a, b, gate, offset = draw(random, m, k), draw(random, k, 72), draw(random, m, 72), draw(random, 72)
        wanted = np.minimum(exact(a) @ exact(b), limit) * exact(gate) + exact(offset)
        assert_within(gated(a, b, gate, offset, out_dtype="f32"), wanted, 2**-18 * k)
    with raises("shape-mismatch", source="lambda tile"):
        ops.fused_matmul(lambda tile: tile + smalt.iota((3,), 0))(a, b)


@every_target
def test_quantized_matmul(target):
    random = seeded(target)
    for bits, dtype, m, k, groups in [
        (4, np.float16, 1, 2048, 16),
        (4, BF16, 16, 320, 5),
        (8, np.float16, 200, 96, 3),
        (8, BF16, 27, 203, 1),
        (4, BF16, 50, 512, 2),
    ]:
        n = extent(random, 300)
        a, weights = draw(random, m, k, dtype=dtype), draw(random, k, n, dtype=np.int8) >> (8 - bits)
        scales = (draw(random, groups, n) / 16).astype(dtype)
        got = ops.quantized_matmul(
            a, ops.pack_weights(weights, bits), scales, out_dtype=np.float32, target=card(target, 12)
        )
        assert_product(got, a, (weights * exact(scales).repeat(k // groups, 0)).astype(dtype))


def test_packed_weights_keep_their_documented_layout():
    weights = np.full((128, 1), -8, np.int8)
    weights[77] = 7
    assert np.flatnonzero(packed := ops.pack_weights(weights, 4)).tolist() == [10] and packed[0, 0, 10] == 15 << 20


@every_target
def test_grouped_matmul(target):
    random = seeded(target)
    for dtype, m, sizes in [
        (BF16, 700, [300, 0, 0, 1, 399]),
        (np.float16, 60, [0, 7, 3, 0, 20, 1, 9, 0]),
        (np.float16, 100, [-5, 30, 2**40, 7]),
        (np.float32, 70, [33, 37]),
        (np.int8, 70, [70]),
        (BF16, 9, []),
    ]:
        k, n = extent(random, 200), extent(random, 300)
        a, b = draw(random, m, k, dtype=dtype), matrix(random, len(sizes), k, n, dtype=dtype)
        got = ops.grouped_matmul(a, b, np.array(sizes, np.int64), out_dtype=np.float32, target=card(target, 3))
        start = 0
        for size, weights in zip(sizes, b, strict=True):
            rows = slice(start, start := min(start + max(size, 0), m))
            assert_product(got[rows], a[rows], weights)
        assert not got[start:].any()


def test_mistakes(raises):
    a, small, sizes = np.ones((4, 64), np.float16), np.ones((64, 8), np.int8), np.array([4], np.int32)
    packed = ops.pack_weights(small, 4)
    for code, phrase, call in [
        ("shape-mismatch", "broadcast", lambda: ops.matmul(np.stack([a] * 2), np.stack([a.T] * 3))),
        ("shape-mismatch", "residual (4 x 64 f16)", lambda: ops.matmul(a, a.T, residual=a)),
        ("dtype-mismatch", "f64", lambda: ops.matmul(exact(a), exact(a).T)),
        ("invalid-argument", "does not fit 4 bits", lambda: ops.pack_weights(small * 8, 4)),
        ("invalid-argument", "4 or 8", lambda: ops.pack_weights(small, 3)),
        ("not-divisible", "multiple of 32", lambda: ops.quantized_matmul(a, packed, a[:, :8])),
        ("shape-mismatch", "pack_weights", lambda: ops.quantized_matmul(a, small, a[:1, :8])),
        ("dtype-mismatch", "i32 or i64", lambda: ops.grouped_matmul(a, a.T[None], a[0, :1])),
        ("shape-mismatch", "a size for each group", lambda: ops.grouped_matmul(a, a.T, sizes)),
    ]:
        with raises(code, phrase, source="lambda"):
            call()
