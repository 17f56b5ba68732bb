"""Triton's side of the attention rows: flash attention with TMA, tuned over tiles, stages and warps."""

import functools
from typing import Any

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

# Queries, keys, warps and stages.
CONFIGS = [(128, 128, 8, 2), (128, 128, 8, 3), (128, 64, 8, 3), (128, 64, 4, 3), (64, 64, 4, 3)]


@triton.jit  # type: ignore[untyped-decorator]
def kernel(q, k, v, out, length, scale, M: tl.constexpr, N: tl.constexpr, CAUSAL: tl.constexpr):  # type: ignore[no-untyped-def]
    head, first = tl.program_id(1) * length, (tl.num_programs(0) - 1 - tl.program_id(0)) * M
    queries = q.load([head + first, 0])
    top = tl.full((M,), float("-inf"), tl.float32)
    total = tl.zeros((M,), tl.float32)
    result = tl.zeros((M, 128), tl.float32)
    unmasked = first if CAUSAL else length
    for is_masked in tl.static_range(1 + CAUSAL):
        for start in range(is_masked * unmasked, unmasked + is_masked * M, N):
            scores = tl.dot(queries, k.load([head + start, 0]).T)
            if is_masked:
                scores = tl.where(start + tl.arange(0, N)[None, :] <= first + tl.arange(0, M)[:, None], scores, -1e30)
            new_top = tl.maximum(top, tl.max(scores, 1) * scale)
            weights = tl.exp2(scores * scale - new_top[:, None])
            shrink = tl.exp2(top - new_top)
            total = total * shrink + tl.sum(weights, 1)
            result = tl.dot(weights.to(tl.bfloat16), v.load([head + start, 0]), result * shrink[:, None])
            top = new_top
    out.store([head + first, 0], (result / total[:, None]).to(tl.bfloat16))


def _launch(q: Any, k: Any, v: Any, causal: bool, config: tuple[int, ...]) -> Any:
    m, n, warps, stages = config
    out, length = q.new_empty(q.shape), q.shape[2]
    maps = [
        TensorDescriptor.from_tensor(x.view(-1, 128), [rows, 128]) for x, rows in [(q, m), (k, n), (v, n), (out, m)]
    ]
    grid = length // m, q.shape[0] * q.shape[1]
    kernel[grid](*maps, length, 1.4426950409 / 128**0.5, m, n, int(causal), num_warps=warps, num_stages=stages)
    return out


_best: dict[object, tuple[int, ...]] = {}


def attend(q: Any, k: Any, v: Any, causal: bool) -> Any:
    """For contiguous bf16, a head size of 128, and one length that is a multiple of 128."""

    def seconds(config: tuple[int, ...]) -> Any:
        try:
            return triton.testing.do_bench(functools.partial(_launch, q, k, v, causal, config), rep=30)
        except triton.runtime.OutOfResources:
            return float("inf")

    if (q.shape, causal) not in _best:
        _best[q.shape, causal] = min(CONFIGS, key=seconds)
    return _launch(q, k, v, causal, _best[q.shape, causal])
