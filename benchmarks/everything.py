"""Time each operation and example on each target: tracing to PTX, assembly, a cached call, and emulation.

It also checks that compile time grows no faster than a kernel's size. It needs `examples` on the PYTHONPATH.
"""

import argparse
import os
import statistics
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from convolution import convolve
from cross_entropy import cross_entropy
from rotary import rotary
from swiglu import swiglu
from top_k import top_k

import smalt
from smalt import ops

Make = Callable[..., Any]
Call = Callable[[], object]


def operations(make: Make, size: int, **placing: Any) -> dict[str, Call]:
    a, out, vector = make((size, size)), make((size, size)), make((size,))
    few, few_out, heads, one = make((5, size)), make((5, size)), make((1, 2, size, 64)), make((1, 8, 1, 64))
    heads_out, one_out, tokens, tokens_out = (
        make(heads.shape),
        make(one.shape),
        make((size, 2, 64)),
        make((size, 2, 64)),
    )
    packed, scales, weights = make((-(-size // 128), size, 16), "i32"), make((1, size)), make((3, size, size))
    sizes, offsets = make((3,), "i32", size // 3), make((2,), "i32", [0, size])
    pages, table, lengths = make((1, 16, 2, 64)), make((1, size // 16), "i32", 0), make((1,), "i32", size)
    indices, angles, top, places = make((size,), "i32", 0), make((1, 32)), make((size, 4)), make((size, 4), "i32")
    image, filters, filtered = make((1, 8, size, 64)), make((3, 3, 64, 64)), make((1, 8, size, 64))
    return {
        "matmul": lambda: ops.matmul(a, a, bias=vector, activation="gelu", out=out, **placing),
        "matmul, 5 rows": lambda: ops.matmul(few, a, out=few_out, **placing),
        "quantized_matmul": lambda: ops.quantized_matmul(few, packed, scales, out=few_out, **placing),
        "grouped_matmul": lambda: ops.grouped_matmul(a, weights, sizes, out=out, **placing),
        "attention": lambda: ops.attention(heads, heads, heads, causal=True, out=heads_out, **placing),
        "attention, 1 query": lambda: ops.attention(one, heads, heads, out=one_out, **placing),
        "packed_attention": lambda: ops.packed_attention(tokens, tokens, tokens, offsets, out=tokens_out, **placing),
        "paged_attention": lambda: ops.paged_attention(one, pages, pages, table, lengths, out=one_out, **placing),
        "softmax": lambda: ops.softmax(a, out=out, **placing),
        "layer_norm": lambda: ops.layer_norm(a, vector, vector, out=out, **placing),
        "swiglu.py": lambda: swiglu(a, a, a, out, **placing),
        "rotary.py": lambda: rotary(tokens_out, indices, angles, angles, **placing),
        "cross_entropy.py": lambda: cross_entropy(a, indices, vector, **placing),
        "top_k.py": lambda: top_k(a, top, places, **placing),
        "convolution.py": lambda: convolve(image, filters, filtered, **placing),
    }


def milliseconds_of(work: Call) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e3


def time_operations(target: str, size: int) -> None:
    device = smalt.Device.dry(target)
    dry = operations(lambda shape, dtype="f16", _=0: smalt.Tensor.empty(shape, getattr(smalt, dtype), device), size)
    real = operations(
        lambda shape, dtype="f16", value=1: np.full(shape, value, {"f16": "f2", "i32": "i4"}[dtype]),
        size,
        target=target,
    )
    for name, call in dry.items():
        first = milliseconds_of(call)
        assembly = sum(milliseconds_of(kernel.assemble) for kernel in smalt.kernels_launched_by(call))
        cached = min(timeit.repeat(call, number=200, repeat=5)) / 200 * 1e6
        emulated = min(milliseconds_of(real[name]) for _ in range(2))
        print(f"{target:<9}{size:>5} {name:<20}{first:>9.2f} ms{assembly:>8.0f} ms{cached:>9.1f} us{emulated:>9.1f} ms")


def time_growth() -> None:
    def unrolled(a: Any, c: Any, *, steps: int) -> None:
        total, ring = smalt.Accumulator((128, 128)), smalt.Ring()
        for step in range(steps):
            x = ring.fetch(a.tile((0, step), (128, 64)))
            smalt.mma(total, x, x.T)
            total.set(total.value() - smalt.max(total.value(), 1, keep_dims=True))
        c.tile((0, 0), (128, 128))[:] = total.value()

    a, c = np.empty((2, 128, 128), np.float16)
    for steps in (4, 40, 400):
        times = [milliseconds_of(lambda: smalt.kernel(unrolled).compile(a, c, steps=steps)) for _ in range(3)]
        print(f"A kernel of {steps} unrolled steps compiles in {statistics.median(times):.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="*", default=["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_120a"])
    parser.add_argument("--sizes", nargs="*", type=int, default=[77, 1160])
    options = parser.parse_args()
    os.environ["SMALT_CACHE_MIB"] = "0"
    print(
        f"{'Target':<9}{'Size':>5} {'Operation':<20}{'First call':>12}{'ptxas':>11}{'Later call':>12}{'Emulated':>12}"
    )
    for target in options.targets:
        for size in options.sizes:
            time_operations(target, size)
    time_growth()


if __name__ == "__main__":
    main()
