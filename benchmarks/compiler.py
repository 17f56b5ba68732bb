"""Compare Smalt's compiler with Triton's on the Hopper matmul: time to PTX, and the length of the main loop.

Needs no GPU. Both sides' PTX goes through the ptxas that Triton ships.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import triton
from triton_matmul import compile_matmul

TRITON_REPEATS = 9


def output_of(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def triton_seconds_to_ptx(*, specialize: bool) -> float:
    """The median by Triton's own clock, warm, up to and including its PTX stage."""
    seconds: list[float] = []

    def listen(*, times: Any, **_: Any) -> None:
        stages = sum(micros for name, micros in times.lowering_stages if name != "cubin")
        seconds.append((times.ir_initialization + stages) / 1e6)

    triton.knobs.compilation.listener = listen
    for _ in range(1 + TRITON_REPEATS):
        compile_matmul(specialize=specialize)
    triton.knobs.compilation.listener = None
    return statistics.median(seconds[1:])


def main_loop(ptx: str) -> list[str]:
    """The machine instructions of the innermost loop that holds the first wgmma."""
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        source.write_text(ptx)
        output_of(triton.knobs.nvidia.ptxas.path, "-arch=sm_90a", source, "-o", cubin)
        listing = output_of(triton.knobs.nvidia.nvdisasm.path, "-c", cubin)

    instructions: list[str] = []
    labels: dict[str, int] = {}
    for line in listing.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(instructions)
        elif instruction := re.match(r"\s+/\*\w+\*/\s+(.*);", line):
            instructions.append(instruction[1])
    first_mma = next(index for index, text in enumerate(instructions) if "HGMMA" in text)
    for end in range(first_mma, len(instructions)):
        branch = re.search(r"BRA `\((\S+)\)", instructions[end])
        if branch and labels[branch[1]] <= first_mma:
            return instructions[labels[branch[1]] : end + 1]
    raise ValueError("the wgmma is in no loop")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smalt", default="build/release/smalt", help="the smalt command (default: %(default)s)")
    smalt = parser.parse_args().smalt

    ours = json.loads(output_of(smalt, "bench", "compile", "--json"))["seconds"]
    rows = [("Smalt", ours, output_of(smalt, "compile", "matmul"))]
    for name, specialize in (("Triton", False), ("Triton, warp-specialised", True)):
        ptx = compile_matmul(specialize=specialize).asm["ptx"]
        rows.append((name, triton_seconds_to_ptx(specialize=specialize), ptx))

    print(f"{'':<26}{'source to PTX':>15}{'x Smalt':>9}{'main loop':>11}{'wgmma':>7}{'per wgmma':>11}")
    for name, seconds, ptx in rows:
        loop = main_loop(ptx)
        mmas = sum("HGMMA" in text for text in loop)
        timing = f"{seconds * 1e3:>12.2f} ms{seconds / ours:>9.0f}"
        print(f"{name:<26}{timing}{len(loop):>11}{mmas:>7}{len(loop) / mmas:>11.1f}")


if __name__ == "__main__":
    main()
