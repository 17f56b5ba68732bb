"""Time each operation and example on each target, through C++, Python and the command, as tab-separated columns.

A first call traces and compiles to PTX, and a later one checks its arguments; both are on a dry device. It also
checks that compile time grows no faster than a kernel's size. It needs `examples` on the PYTHONPATH.
"""

import argparse
import os
import statistics
import subprocess
import time
import timeit
from collections import ChainMap
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from convolution import convolve
from cross_entropy import cross_entropy
from matmul_gelu import matmul_gelu
from ml_dtypes import float8_e4m3fn, float8_e8m0fnu
from rotary import rotary
from swiglu import swiglu
from top_k import top_k

import smalt
from smalt import ops

Make = Callable[..., Any]
Call = Callable[[], object]
Table = dict[str, dict[str, float]]

DTYPES = {"f16": np.float16, "i32": np.int32, "u8": np.uint8, "e4m3": float8_e4m3fn, "ue8m0": float8_e8m0fnu}
UNITS = {"ms": 1e3, "us": 1e6}
COLUMNS = {
    f"{language} {call}": unit
    for call, unit in [("first", "ms"), ("later", "us"), ("emulated", "ms")]
    for language in ("C++", "Python")
} | dict.fromkeys(("ptxas", "compile", "verify"), "ms")


def operations(make: Make, size: int, card: str, **placing: Any) -> dict[str, Call]:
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
    calls: dict[str, Call] = {
        "matmul": lambda: ops.matmul(a, a, bias=vector, activation="gelu", out=out, **placing),
        "matmul, 5 rows": lambda: ops.matmul(few, a, out=few_out, **placing),
        "quantized_matmul": lambda: ops.quantized_matmul(few, packed, scales, out=few_out, **placing),
        "grouped_matmul": lambda: ops.grouped_matmul(a, weights, sizes, out=out, **placing),
        "attention": lambda: ops.attention(heads, heads, heads, causal=True, out=heads_out, **placing),
        "attention, 1 query": lambda: ops.attention(one, heads, heads, out=one_out, **placing),
        "packed_attention": lambda: ops.packed_attention(tokens, tokens, tokens, offsets, out=tokens_out, **placing),
        "paged_attention": lambda: ops.paged_attention(one, pages, pages, table, lengths, out=one_out, **placing),
        "softmax": lambda: ops.softmax(a, out=out, **placing),
        "rms_norm": lambda: ops.rms_norm(a, vector, out=out, **placing),
        "layer_norm": lambda: ops.layer_norm(a, vector, vector, out=out, **placing),
        "swiglu": lambda: swiglu(a, a, a, out, **placing),
        "rotary": lambda: rotary(tokens_out, indices, angles, angles, **placing),
        "cross_entropy": lambda: cross_entropy(a, indices, vector, **placing),
        "top_k": lambda: top_k(a, top, places, **placing),
        "convolution": lambda: convolve(image, filters, filtered, **placing),
    }
    if card in ("sm_90a", "sm_100a"):
        calls["matmul_gelu"] = lambda: matmul_gelu(a, a, vector, out, **placing)
    if card == "sm_100a":
        narrow, factors = make((size, size), "e4m3"), make((-(-size // 128), -(-size // 128) * 4, 128), "ue8m0")
        sparse = ops.compress_sparse(make((size, size), "f16", 0))
        placing = {"target": None} | placing
        calls["scaled_matmul"] = lambda: ops.scaled_matmul(narrow, narrow.T, factors, factors, out=out, **placing)
        calls["sparse_matmul"] = lambda: ops.sparse_matmul(sparse, a, out=out, **placing)
    return calls


def seconds_of(work: Call) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_python(target: str, size: int) -> Table:
    device = smalt.Device.dry(target)
    dry = operations(
        lambda shape, dtype="f16", _=0: smalt.Tensor.empty(shape, getattr(smalt, dtype), device), size, target
    )
    real = operations(
        lambda shape, dtype="f16", value=1: np.full(shape, value, DTYPES[dtype]), size, target, target=target
    )
    return {
        name: {
            "Python first": seconds_of(call),
            "Python later": min(timeit.repeat(call, number=200, repeat=5)) / 200,
            "Python emulated": min(seconds_of(real[name]) for _ in range(2)),
            "ptxas": sum(seconds_of(kernel.assemble) for kernel in smalt.kernels_launched_by(call)),
        }
        for name, call in dry.items()
    }


def time_cpp(build: Path, target: str, size: int) -> Table:
    lines = subprocess.check_output([build / "time_library", target, str(size)], text=True).splitlines()
    rows = (line.split("\t") for line in lines)
    return {
        name: dict(zip(("C++ first", "C++ later", "C++ emulated"), map(float, rest), strict=True))
        for name, *rest in rows
    }


def time_command(build: Path, target: str, size: int) -> Table:
    """Whole processes. `verify` includes the float64 reference."""
    shapes = {"matmul": (size, size, size), "attention": (1, 2, size, 64)}
    table: Table = {}
    for name in ("matmul", "attention", "softmax", "rms_norm", "layer_norm"):
        shape = "x".join(map(str, shapes.get(name, (size, size))))
        words = [name, "--shape", shape, "--target", target, "--dtype", "f16"]
        table[name] = {
            command: seconds_of(partial(subprocess.check_output, [build / "smalt", command, *words, *more]))
            for command, more in [("compile", []), ("verify", ["--device", "emulator"])]
        }
    return table


def report(build: Path, target: str, size: int) -> None:
    with ProcessPoolExecutor(1) as pool:  # So that no kernel has been compiled yet.
        tables = [pool.submit(time_python, target, size).result()]
    tables += [time_cpp(build, target, size), time_command(build, target, size)]
    for name in sorted(set().union(*tables)):
        row = ChainMap(*(table.get(name, {}) for table in tables))
        cells = (f"{row[key] * UNITS[unit]:.1f}" if key in row else "-" for key, unit in COLUMNS.items())
        print(target, size, name, *cells, sep="\t", flush=True)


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
        times = [1e3 * seconds_of(lambda: smalt.kernel(unrolled).compile(a, c, steps=steps)) for _ in range(3)]
        print(f"A kernel of {steps} unrolled steps compiles in {statistics.median(times):.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="*", default=["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_120a"])
    parser.add_argument("--sizes", nargs="*", type=int, default=[77, 1160])
    parser.add_argument("--build", type=Path, default="build/release", help="the build folder (default: %(default)s)")
    options = parser.parse_args()
    os.environ["SMALT_CACHE_MIB"] = "0"
    print("Target", "Size", "Operation", *(f"{key} ({unit})" for key, unit in COLUMNS.items()), sep="\t", flush=True)
    for target in options.targets:
        for size in options.sizes:
            report(options.build, target, size)
    time_growth()


if __name__ == "__main__":
    main()
