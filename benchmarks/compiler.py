"""Compare Smalt with Triton on the Hopper matmul and attention: time to PTX, and the length of the main loop.

Needs no GPU. Both sides' PTX goes through the ptxas that Triton ships.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import triton
from triton_peers import compile_attention, compile_matmul

TRITON_REPEATS = 9


def output_of(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def triton_seconds_to_ptx(compile_kernel: Callable[[], Any]) -> float:
    """The median by Triton's own clock, warm, up to and including its PTX stage."""
    seconds: list[float] = []

    def listen(*, times: Any, **_: Any) -> None:
        stages = sum(micros for name, micros in times.lowering_stages if name != "cubin")
        seconds.append((times.ir_initialization + stages) / 1e6)

    triton.knobs.compilation.listener = listen
    for _ in range(1 + TRITON_REPEATS):
        compile_kernel()
    triton.knobs.compilation.listener = None
    return statistics.median(seconds[1:])


def main_loop(ptx: str) -> list[str]:
    """The machine instructions of the innermost loop that holds a wgmma."""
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
    for end, text in enumerate(instructions):
        branch = re.search(r"BRA `\((\S+)\)", text)
        if branch and any("HGMMA" in inner for inner in instructions[labels[branch[1]] : end]):
            return instructions[labels[branch[1]] : end + 1]
    raise ValueError("no loop holds a wgmma")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smalt", default="build/release/smalt", help="the smalt command (default: %(default)s)")
    smalt = parser.parse_args().smalt

    peers: dict[str, dict[str, Callable[[], Any]]] = {
        "matmul": {
            "Triton": partial(compile_matmul, specialize=False),
            "Triton, warp-specialised": partial(compile_matmul, specialize=True),
        },
        "attention": {"Triton": compile_attention},
    }
    for kernel, compilers in peers.items():
        ours = json.loads(output_of(smalt, "bench", kernel, "--only", "compile", "--json"))["seconds"]
        rows = [("Smalt", ours, output_of(smalt, "compile", kernel))]
        rows += [(name, triton_seconds_to_ptx(each), each().asm["ptx"]) for name, each in compilers.items()]
        print(f"{kernel:<26}{'source to PTX':>15}{'x Smalt':>9}{'main loop':>11}{'wgmma':>7}{'per wgmma':>11}")
        for name, seconds, ptx in rows:
            loop = main_loop(ptx)
            mmas = sum("HGMMA" in text for text in loop)
            timing = f"{seconds * 1e3:>12.2f} ms{seconds / ours:>9.0f}"
            print(f"{name:<26}{timing}{len(loop):>11}{mmas:>7}{len(loop) / mmas:>11.1f}")


if __name__ == "__main__":
    main()
