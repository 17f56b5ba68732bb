"""Inputs, and what the library should make of them, in float64."""

import ml_dtypes
import numpy as np

import smalt

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
TARGETS = ["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_120a"]


def card(target, sm_count=4):
    return smalt.Device.emulator(target, sm_count=sm_count)


def seeded(target):
    return np.random.default_rng(TARGETS.index(target))


def draw(random, *shape, dtype=np.float16):
    if np.issubdtype(dtype, np.integer):
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return random.standard_normal(shape).astype(dtype)


def exact(array):
    return np.asarray(array).astype(np.float64)


def roundoff(dtype):
    return 0 if np.issubdtype(dtype, np.integer) else float(ml_dtypes.finfo(dtype).eps) / 2


def assert_within(got, wanted, bound):
    """Beside `bound`, one rounding to the result's dtype and f16's smallest step are allowed."""
    assert got.shape == wanted.shape
    excess = np.abs(exact(got) - wanted) / (bound + roundoff(got.dtype) * np.abs(wanted) + 2**-24)
    assert np.all(excess <= 1), f"{np.max(excess)} of the bound, at {np.argwhere(~(excess <= 1))[:3].tolist()}"


def assert_product(got, a, b, bound=2**-18):
    assert_within(got, exact(a) @ exact(b), bound * (np.abs(exact(a)) @ np.abs(exact(b))))


def assert_attention(got, logs, q, k, v, causal=False, window=None, scale=None):
    """Over (..., heads, length, head size)."""
    dtype, sharing = q.dtype, q.shape[-3] // k.shape[-3]
    q, k, v = exact(q), exact(k).repeat(sharing, -3), exact(v).repeat(sharing, -3)
    scores = q @ k.swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    behind = np.arange(q.shape[-2])[:, None] + k.shape[-2] - q.shape[-2] - np.arange(k.shape[-2])
    if causal or window:
        scores = np.where((behind >= 0) & (behind < (window or np.inf)), scores, -np.inf)
    wanted_logs = np.logaddexp.reduce(scores, -1)
    weights = np.exp(scores - np.where(np.isinf(wanted_logs), 0, wanted_logs)[..., None])
    assert_within(got, weights @ v, (roundoff(dtype) + 2**-16) * (weights @ np.abs(v)))
    np.testing.assert_allclose(logs, wanted_logs, rtol=1e-5, atol=1e-5)
