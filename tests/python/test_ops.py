import ml_dtypes
import numpy as np
import pytest

import smalt

TARGETS = [None, "sm_80", "sm_120a"]
random = np.random.default_rng(0)


def normal(*shape, dtype=np.float16):
    return random.standard_normal(shape).astype(dtype)


def exact(*arrays):
    return [each.astype(np.float64) for each in arrays]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_matmul(target, dtype):
    a, b, bias = normal(70, 51, dtype=dtype), normal(90, 51, dtype=dtype).T, normal(90, dtype=dtype)
    c = smalt.ops.matmul(a, b, bias=bias, activation="relu", out_dtype=np.float32, target=target)
    x, y, z = exact(a, b, bias)
    assert type(c) is np.ndarray and c.dtype == np.float32
    np.testing.assert_allclose(c, np.maximum(x @ y + z, 0), atol=1e-4)
    assert smalt.ops.matmul(a, b, target=target).dtype == dtype


def test_matmul_into_out():
    a, b, out = normal(8, 16), normal(16, 24), np.zeros((24, 8), np.float32).T
    assert smalt.ops.matmul(a, b, out=out) is out
    np.testing.assert_allclose(out, np.matmul(*exact(a, b)), atol=1e-5)


@pytest.mark.parametrize("target", TARGETS)
def test_attention(target):
    q, k, v = normal(2, 2, 40, 32), normal(2, 2, 40, 32), normal(2, 2, 40, 32)
    x, y, z = exact(q, k, v)
    weights = np.tril(np.exp(x @ y.swapaxes(2, 3) * 0.3))
    result = smalt.ops.attention(q, k, v, causal=True, scale=0.3, target=target)
    np.testing.assert_allclose(result, weights / weights.sum(-1, keepdims=True) @ z, atol=3e-3)


@pytest.mark.parametrize("target", TARGETS)
def test_rows(target):
    x, weight = normal(3, 5, 77, dtype=np.float32), normal(77, dtype=np.float32)
    rows, weights = exact(x, weight)
    np.testing.assert_allclose(
        smalt.ops.softmax(x, target=target), np.exp(rows) / np.exp(rows).sum(-1, keepdims=True), rtol=1e-5
    )
    expected = rows / np.sqrt((rows**2).mean(-1, keepdims=True) + 0.1) * weights
    np.testing.assert_allclose(smalt.ops.rms_norm(x, weight, 0.1, target=target), expected, rtol=1e-5)


def test_mistakes_name_the_callers_line(raises):
    a = normal(4, 8)
    for code, call in [
        ("shape-mismatch", lambda: smalt.ops.matmul(a, a)),
        ("invalid-argument", lambda: smalt.ops.matmul(a, a.T, activation="swish")),
        ("invalid-argument", lambda: smalt.ops.matmul(a, [[1.0]])),
        ("dtype-mismatch", lambda: smalt.ops.matmul(a, a.T, out_dtype="complex64")),
        ("unsupported-target", lambda: smalt.ops.softmax(a, target="sm_70")),
        ("shape-mismatch", lambda: smalt.ops.attention(a, a, a)),
    ]:
        with raises(code, source="smalt.ops."):
            call()


def test_an_operator_of_the_authors():
    @smalt.kernel
    def halves(x, offset, low, high, *, divisor):
        for (i,) in smalt.tiles(low, (128,)):
            tile = smalt.load(x.tile((i,), (128,))) + offset
            low.tile((i,), (128,))[:], high.tile((i,), (128,))[:] = tile % divisor, tile // divisor

    @smalt.operator(halves)
    def split(x, offset: int = 0, *, divisor: int = 10):
        return [(x.shape, x.dtype), (x.shape, smalt.i64)]

    low, high = split(np.arange(300, dtype=np.int32), 1, divisor=7)
    assert high.dtype == np.int64
    np.testing.assert_array_equal(high * 7 + low, np.arange(1, 301))
