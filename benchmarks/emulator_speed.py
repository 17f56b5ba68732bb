"""Time the emulator beside Triton's interpreter and one-thread BLAS, then show how it grows with the work.

Needs no GPU. The emulator runs Triton's own PTX for the kernels that the interpreter runs, and its times are those
of the whole `smalt run` process, files included. Every result is first compared with float64.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests" / "corpus"))
corpus_case, catalogue, checker, generator = map(importlib.import_module, ("case", "catalogue", "check", "generate"))

SIZE = 1024
MIB = 1 << 20


def matmul(size: int, arch: int, *, tma: bool) -> Any:
    tile, warps = ((128, 256, 64), 8) if arch >= 90 else ((128, 128, 32), 4)
    return catalogue.matmul_case("matmul", arch, "f16 f16 f16", (size,) * 3, tile, "mma", tma=tma, num_warps=warps)


def softmax() -> Any:
    x, y = corpus_case.Buffer("f32", (4096, SIZE)), corpus_case.Buffer("f32", (4096, SIZE), "output")
    args = dict(x=x, y=y, rows=4096, cols=SIZE, ROWS=1, COLS=SIZE)
    expect = corpus_case.reference("softmax", "f32")
    return corpus_case.Case("softmax", 90, catalogue.kernels.softmax, (4096,), args, expect, "ex2")


CASES: dict[str, Callable[[], Any]] = {
    "matmul, TMA and wgmma": lambda: matmul(SIZE, 90, tma=True),
    "matmul, cp.async and wgmma": lambda: matmul(SIZE, 90, tma=False),
    "matmul, cp.async and mma.sync": lambda: matmul(SIZE, 80, tma=False),
    "matmul, TMA and tcgen05": lambda: matmul(SIZE, 100, tma=True),
    "softmax, a row a block": softmax,
}


def median_seconds(action: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(repeats))


class HostTensor:
    """What the interpreter needs of a torch tensor."""

    def __init__(self, buffer: Any) -> None:
        self.array = checker.random_values(buffer.dtype, buffer.shape, np.random.default_rng(1))
        self.dtype = self.array.dtype

    def data_ptr(self) -> int:
        return int(self.array.ctypes.data)


def interpreter_seconds(name: str) -> float:
    from triton.runtime.interpreter import GridExecutor
    from triton.tools.tensor_descriptor import TensorDescriptor

    def argument(value: Any) -> Any:
        if isinstance(value, corpus_case.Descriptor):
            shape = list(value.buffer.shape)
            return TensorDescriptor(HostTensor(value.buffer), shape, [shape[1], 1], list(value.block))
        return HostTensor(value) if isinstance(value, corpus_case.Buffer) else value

    # The tensors are on the host already, which spares the interpreter its copies.
    GridExecutor._init_args_hst = lambda _, args, kwargs: (args, kwargs)
    GridExecutor._restore_args_dev = lambda *_: None
    case = CASES[name]()
    args = [argument(value) for value in case.args.values()]
    return median_seconds(lambda: case.kernel[tuple(case.grid)](*args), 3)


def blas_seconds() -> float:
    a, b = np.random.default_rng(1).standard_normal((2, SIZE, SIZE), np.float32)
    return median_seconds(lambda: a @ b, 15)


def in_new_process(environment: dict[str, str], function: Callable[..., float], *args: str) -> float:
    """Triton and BLAS read their settings when they are imported."""
    with mock.patch.dict(os.environ, environment), multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


class EmulatedCase:
    def __init__(self, case: Any, smalt: str, folder: Path) -> None:
        generator.write_case(case, folder / "case")
        self.command = [smalt, "run", "--device", "emulator", str(folder / "launch.json")]
        passed, detail = checker.check(folder / "case", folder, subprocess.list2cmdline(self.command), 1, 600)
        if not passed:
            sys.exit(f"{case.name}: {detail}")

    def seconds(self, *options: str, repeats: int = 7) -> float:
        return median_seconds(
            lambda: subprocess.run([*self.command, *options], check=True, capture_output=True), repeats
        )

    def peak_bytes(self) -> int:
        # A child starts with its parent's peak, so a small program in between takes the measure.
        run = subprocess.run(["time", "-f", "%M", *self.command], check=True, capture_output=True, text=True)
        return 1024 * int(run.stderr.split()[-1])


def own_matmul_seconds(smalt: str, size: int, *options: str) -> float:
    shape = "x".join([str(size)] * 3)
    words = [smalt, "bench", "matmul", "--only=run", "--json", "--device=emulator", "--dtype=f16", "--shape", shape]
    words += options
    return float(json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)["seconds"])


def compare_with_peers(smalt: str, folder: Path) -> None:
    blas = in_new_process({"OPENBLAS_NUM_THREADS": "1"}, blas_seconds)
    print(f"{SIZE}^3 f32 matmul, one-thread BLAS: {blas * 1e3:.1f} ms\n")
    print(f"{'':<32}{'interpreter':>12}{'checks on':>12}{'faster':>8}{'checks off':>12}{'x BLAS':>8}")

    def report(name: str, interpreted: float, checked: float, unchecked: float) -> None:
        times = f"{interpreted * 1e3:>9.0f} ms{checked * 1e3:>9.0f} ms{interpreted / checked:>7.1f}x"
        print(
            f"{name:<32}{times}{unchecked * 1e3:>9.0f} ms" + (f"{unchecked / blas:>8.1f}" if "matmul" in name else "")
        )

    # The interpreter's products go through BLAS, so it gets the better of one thread and all.
    settings = [{"TRITON_INTERPRET": "1", "OPENBLAS_NUM_THREADS": str(count)} for count in (1, os.cpu_count())]
    interpreted = {name: min(in_new_process(each, interpreter_seconds, name) for each in settings) for name in CASES}
    own = (own_matmul_seconds(smalt, SIZE, *options) for options in ((), ("--no-check",)))
    report("Smalt's matmul", min(interpreted.values()), *own)
    for name, case in CASES.items():
        emulated = EmulatedCase(case(), smalt, folder)
        report(name, interpreted[name], emulated.seconds(), emulated.seconds("--no-check"))


def show_growth(smalt: str, folder: Path) -> None:
    print(f"\n{'checks on':<32}{'size':>6}{'time':>12}{'per 1024^3':>12}{'memory':>12}{'tensors':>12}")
    for name, tma in (("matmul, TMA and wgmma", True), ("matmul, cp.async and wgmma", False)):
        for size in (SIZE, 2 * SIZE, 4 * SIZE):
            emulated = EmulatedCase(matmul(size, 90, tma=tma), smalt, folder)
            seconds = emulated.seconds(repeats=3)
            times = f"{seconds * 1e3:>9.0f} ms{seconds * 1e3 / (size / SIZE) ** 3:>9.0f} ms"
            print(f"{name:<32}{size:>6}{times}{emulated.peak_bytes() / MIB:>8.0f} MiB{6 * size**2 / MIB:>8.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smalt", default="build/release/smalt", help="the smalt command (default: %(default)s)")
    smalt = parser.parse_args().smalt
    with tempfile.TemporaryDirectory() as folder:
        compare_with_peers(smalt, Path(folder))
        show_growth(smalt, Path(folder))


if __name__ == "__main__":
    main()
