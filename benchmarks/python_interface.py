"""Time Smalt's Python package beside Triton: importing, compiling the Hopper matmul, and launching it.

Without a GPU, launches go to the stand-in driver with its checks off, and Triton's are not measured.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

REPEATS = 9


def matmul(a: Any, b: Any, c: Any) -> None:
    import smalt

    for i, j in smalt.tiles(c, (128, 256)):
        acc = smalt.Accumulator((128, 256))
        for x, y in smalt.pipeline(a.tile_row(i, (128, 64)), b.tile_column(j, (64, 256))):
            smalt.mma(acc, x, y)
        smalt.store(c.tile((i, j), (128, 256)), acc.value())


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def report_compiles(name: str, compile_kernel: Callable[[], object], seconds_to_ptx: Callable[[], float]) -> None:
    first, *warm = (seconds_of(compile_kernel) for _ in range(1 + REPEATS))
    row = [seconds_to_ptx(), first, statistics.median(warm)]
    print(f"{name:<10}" + "".join(f"{seconds * 1e3:>19.2f} ms" for seconds in row))


def time_smalt_compiles() -> None:
    import smalt

    a, b, c = (smalt.Tensor.empty((4096, 4096), smalt.bf16, smalt.Device.dry()) for _ in range(3))

    def to_ptx() -> smalt.CompiledKernel:
        return smalt.kernel(matmul).compile(a, b.T, c)

    report_compiles(
        "Smalt", lambda: to_ptx().assemble(), lambda: statistics.median(seconds_of(to_ptx) for _ in range(REPEATS))
    )


def time_triton_compiles() -> None:
    from compiler import triton_seconds_to_ptx
    from triton_peers import compile_matmul

    def to_cubin() -> object:
        return compile_matmul(specialize=False)

    report_compiles("Triton", to_cubin, lambda: triton_seconds_to_ptx(to_cubin))


def report_launch(name: str, launch: Callable[[], object], synchronize: Callable[[], object]) -> None:
    launch()
    # Few enough calls that a GPU's queue does not fill.
    seconds = timeit.repeat(launch, synchronize, number=200, repeat=200)
    print(f"{name:<50}{statistics.median(seconds) / 200 * 1e6:>8.2f} us")


def time_stand_in_launches() -> None:
    import smalt

    gpu = smalt.Device.cuda()
    a, b, c = (smalt.Tensor.empty((256, 256), smalt.bf16, gpu) for _ in range(3))
    kernel = smalt.kernel(matmul)
    report_launch("a kernel's launch, on the stand-in", lambda: kernel(a, b, c), gpu.synchronize)
    report_launch("ops.matmul into `out`, on the stand-in", lambda: smalt.ops.matmul(a, b, out=c), gpu.synchronize)


def time_gpu_launches() -> None:
    import torch
    from triton_peers import launch_matmul

    import smalt

    a, b, c = (torch.ones(256, 256, dtype=torch.bfloat16, device="cuda") for _ in range(3))
    kernel, columns = smalt.kernel(matmul), b.T
    report_launch("a kernel's launch", lambda: kernel(a, columns, c), torch.cuda.synchronize)
    report_launch("Triton's launch", lambda: launch_matmul(a, b, c), torch.cuda.synchronize)
    report_launch("ops.matmul", lambda: smalt.ops.matmul(a, columns), torch.cuda.synchronize)
    report_launch("torch.matmul", lambda: torch.matmul(a, columns), torch.cuda.synchronize)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build/release", help="the build folder (default: %(default)s)")
    build = parser.parse_args().build.resolve()

    import triton

    # Both sides use Triton's ptxas, and neither a cache.
    base = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPATH": f"{build / 'python'}:{Path(__file__).parent}",
        "PATH": f"{Path(triton.knobs.nvidia.ptxas.path).parent}:{os.environ['PATH']}",
        "SMALT_CACHE_MIB": "0",
    }

    def run(program: str, **variables: str) -> str:
        return subprocess.check_output([sys.executable, "-c", program], env=base | variables, text=True).rstrip()

    def in_new_process(part: Callable[[], None], **variables: str) -> None:
        print(run(f"import python_interface; python_interface.{part.__name__}()", **variables))

    print(f"{'':<10}{'to PTX, warm':>22}{'to cubin, first':>22}{'warm':>22}")
    in_new_process(time_smalt_compiles)
    in_new_process(time_triton_compiles)
    for package in ("smalt", "triton"):
        program = f"import time; start = time.perf_counter(); import {package}; print(time.perf_counter() - start)"
        print(
            f"{'import ' + package:<50}{statistics.median(float(run(program)) for _ in range(REPEATS)) * 1e3:>8.1f} ms"
        )
    in_new_process(time_stand_in_launches, LD_LIBRARY_PATH=str(build / "tests/stand_in/lib"), STAND_IN_IDLE="1")
    if run("import smalt; print(smalt.Device.best().target, smalt.Device.best().name)").startswith("sm_90a cuda"):
        in_new_process(time_gpu_launches)


if __name__ == "__main__":
    main()
