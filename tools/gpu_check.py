"""Check Smalt on a Hopper card: the PTX corpus, the library's kernels, and their speed beside cuBLAS.

Each kernel runs in a process of its own under a time limit, and each result is saved as it arrives, so one
that hangs or faults costs only its own row. Needs NumPy and ml_dtypes.
"""

import argparse
import importlib.util
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT / "tests" / "corpus"
# A section whose kernels keep hanging gives way to the next.
MOST_HANGS_IN_A_SECTION = 3

VARIANTS = [
    "",
    "--b-order row --bias --activation gelu",
    "--a-order column --dtype f16",
    "--a-order column --b-order row --out-order column",
    "--tile 128x208x64",
    "--tile 128x208x64 --b-order row",
    "--tile 128x224x32 --b-order row",
    "--tile 64x200x16 --b-order row --stages 1",
    "--tile 192x128x64 --out-dtype f32 --bias --activation silu",
    "--tile 256x128x64",
    "--cluster 1",
]
# The last gives each block of a full card several tiles.
VERIFIED_SHAPES = ["1000x520x264", "1x520x8", "77x131x45", "4000x4104x200"]
OTHER_KERNELS = [
    "matmul --packed --shape 77x131x45 --shape 130x262x250",
    "attention --shape 2x2x333x96 --shape 1x2x256x128",
    "attention --shape 1x4x200x64 --kv-heads 2 --keys 333 --causal --dtype f16",
    "attention --shape 1x1x150x256 --shape 1x1x70x100 --causal --packed",
    "softmax --shape 77x1000 --shape 3x8192 --shape 2x50257 --packed",
    "attention --shape 2x8x1x128 --kv-heads 2 --keys 9000",
    "matmul --shape 8x520x8192 --shape 100x72x4000 --dtype f32",
    "layer_norm --shape 77x1000 --shape 2x262144",
    "rms_norm --shape 77x1000 --shape 3x8192 --shape 2x50257 --dtype f32",
]
# Of `smalt bench suite`, each with its time limit.
FAMILIES = {
    "matmul": 60,
    "attention": 100,
    "unaligned": 30,
    "quantized": 40,
    "grouped": 30,
    "decoding": 30,
    "rows": 40,
    "backward": 30,
    "dtypes": 30,
}
SWEEP = [
    "--b-order row",
    "--cluster 1",
    "--tile 256x128x64",
    "--tile 256x208x64",
    "--tile 128x208x64",
    "--tile 128x256x32",
    "--tile 128x128x64",
    "--stages 3",
    "--bias --activation gelu",
]


@dataclass
class Result:
    status: str  # pass, FAIL, HUNG or skipped
    summary: str
    output: str = ""
    figures: dict[str, Any] = field(default_factory=dict)


@dataclass
class Step:
    section: str
    name: str
    run: Callable[[float], Result]  # Takes its time limit.
    seconds: float


class Check:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.device = "emulator" if options.rehearse and options.device == "auto" else options.device
        sys.path.insert(0, str(CORPUS))
        self.checker = importlib.import_module("check")

    def smalt(self, words: str, limit: float) -> Result:
        command = [self.options.smalt, *shlex.split(words)]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=limit, check=False)
        except subprocess.TimeoutExpired as hung:
            return Result("HUNG", f"stopped after {limit:.0f} s", (hung.stdout or b"").decode(errors="replace"))
        output = done.stdout + done.stderr
        if done.returncode == 0:
            return Result("pass", "", output)
        return Result(
            "FAIL", " ".join([line for line in done.stdout.splitlines() if "FAIL" in line] + [done.stderr]), output
        )

    def choose_device(self) -> str:
        """Settles `self.device`, and returns the listing."""
        listing = self.smalt("devices", 60).output
        if self.device == "auto":
            hoppers = [
                line.split()[0] for line in listing.splitlines() if line.startswith("cuda") and "(sm_90," in line
            ]
            if not hoppers:
                sys.exit(f"{listing}\nThere is no Hopper card. To try the check on the emulator, pass --rehearse.")
            self.device = hoppers[0]
        return listing

    def corpus_case(self, case: Path, limit: float) -> Result:
        """Runs the case on the device and on the emulator, then compares each with float64 and with the other."""
        launch, expect = (json.loads((case / name).read_text()) for name in ("launch.json", "expect.json"))
        with tempfile.TemporaryDirectory() as card, tempfile.TemporaryDirectory() as emulated:
            details = []
            for folder, device in ((card, self.device), (emulated, "emulator")):
                command = shlex.join([self.options.smalt, "run", "--device", device, "{}"])
                passed, detail = self.checker.check(case, Path(folder), command, 1, limit)
                if not passed:
                    return Result("HUNG" if "timed out" in detail else "FAIL", f"{device}: {detail}")
                details.append(detail)

            tolerance = {name: 2 * bound for name, bound in expect["tolerance"].items()}
            agrees, differences = True, []
            for name, buffer in launch["buffers"].items():
                if "output" in buffer:
                    stored = np.fromfile(Path(emulated, buffer["output"]), self.checker.STORAGE[buffer["dtype"]])
                    wanted = self.checker.decode(stored, buffer["dtype"])
                    is_close, difference = self.checker.compare(Path(card, buffer["output"]), buffer, wanted, tolerance)
                    agrees &= is_close
                    differences.append(f"{name}: {difference}")
        return Result("pass" if agrees else "FAIL", f"{details[0]}; from the emulator {'; '.join(differences)}")

    def verify(self, variant: str, limit: float) -> Result:
        shapes = VERIFIED_SHAPES[1:3] if self.options.rehearse else VERIFIED_SHAPES
        sizes = " ".join(f"--shape {shape}" for shape in shapes)
        return self.smalt(f"verify matmul --device {self.device} {sizes} {variant}", limit)

    def bench(self, problem: str, limit: float) -> Result:
        rounds = 1 if self.options.rehearse else 9
        words = f"bench {problem} --only run --json --device {self.device} --rounds {rounds}"
        result = self.smalt(f"{words} --cublas {shlex.quote(self.options.cublas)}", limit)
        if result.status != "pass":
            return result
        result.figures = json.loads(result.output.splitlines()[0])
        result.summary = result.figures["rate"]
        if theirs := result.figures.get("cublas_seconds"):
            result.summary += f"; {theirs / result.figures['seconds']:.3f}x cuBLAS"
        elif self.device != "emulator" and problem.startswith("matmul"):
            result.status = "FAIL"
            result.summary += "; cuBLAS did not load, so pass --cublas"
        return result

    def suite(self, words: str, limit: float) -> Result:
        """Also saves its rows beside the results, for `smalt bench suite --results`."""
        result = self.smalt(f"bench suite {words} --json", limit)
        lines = [line for line in result.output.splitlines() if line.startswith('{"name"')]
        with self.options.results.with_suffix(".suite.jsonl").open("a") as rows:
            rows.writelines(f"{line}\n" for line in lines)
        records = [json.loads(line) for line in lines]
        ratios = [
            theirs / each["seconds"]
            for each in records
            for theirs in each.get("peers", {}).values()
            if isinstance(theirs, float)
        ]
        result.summary += "".join(f"{each['name']}: {each['error']}; " for each in records if "error" in each)
        result.summary += f"{min(ratios):.2f}x to {max(ratios):.2f}x the peers" if ratios else ""
        return result

    def steps(self) -> Iterator[Step]:
        for path in sorted(CORPUS.glob("cases/*/expect.json")):
            if "fault" not in json.loads(path.read_text()) and not path.parent.name.startswith("sm1"):
                yield Step("corpus", path.parent.name, partial(self.corpus_case, path.parent), 15)
        for variant in VARIANTS:
            yield Step("kernels", f"matmul {variant}", partial(self.verify, variant), 30)
        for problem in OTHER_KERNELS:
            yield Step("kernels", problem, partial(self.smalt, f"verify {problem} --device {self.device}"), 30)
        sizes = (32, 48) if self.options.rehearse else (4096, 8192)
        for size in sizes:
            yield Step("speed", f"matmul {size}", partial(self.bench, f"matmul --shape {size}x{size}x{size}"), 45)
        if not self.options.rehearse:
            for family, seconds in FAMILIES.items():
                yield Step("library", family, partial(self.suite, family), seconds)
        elif importlib.util.find_spec("torch"):
            yield Step("library", "every family", partial(self.suite, "--rehearse"), 120)
        for size in sizes:
            for variant in SWEEP:
                problem = f"matmul --shape {size}x{size}x{size} {variant}"
                yield Step("sweep", f"matmul {size} {variant}", partial(self.bench, problem), 45)


def installed_cublas() -> str:
    """The toolkit's cuBLAS, or the one that came with PyTorch or JAX."""
    folders = [Path("/usr/local/cuda/lib64"), *(lib for entry in sys.path for lib in Path(entry).glob("nvidia/*/lib"))]
    return next((str(path) for folder in folders for path in folder.glob("libcublas.so.??")), "libcublas.so.13")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--smalt", default=str(ROOT / "build/release/smalt"), help="the smalt command")
    parser.add_argument("--package", default=str(ROOT / "build/release/python"), help="holds Smalt's Python package")
    parser.add_argument("--device", default="auto", help="cuda:N, or auto for the first Hopper card")
    parser.add_argument("--rehearse", action="store_true", help="use small sizes, and by default the emulator")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the rows whose section and name hold this")
    parser.add_argument("--results", type=Path, default=ROOT / "build/gpu-check.jsonl", help="gets a line for each row")
    parser.add_argument("--cublas", default=installed_cublas(), help="the cuBLAS library")
    parser.add_argument("--seconds", type=float, default=570, help="rows that might end after this are skipped")
    parser.add_argument("--row-seconds", type=float, help="one time limit for every row, in place of its own")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    deadline = time.monotonic() + options.seconds
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # A kernel from the driver's cache has no JIT log.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [options.package, os.environ.get("PYTHONPATH")]))
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    check = Check(options)
    print(check.choose_device())
    if options.rehearse:
        print("This is a rehearsal: its times say nothing about a GPU.\n")

    outcomes: list[tuple[str, str]] = []
    options.results.parent.mkdir(parents=True, exist_ok=True)
    options.results.with_suffix(".suite.jsonl").unlink(missing_ok=True)
    with options.results.open("w") as results:
        for step in check.steps():
            if options.only not in f"{step.section} {step.name}":
                continue
            limit = options.row_seconds or step.seconds
            if outcomes.count((step.section, "HUNG")) >= MOST_HANGS_IN_A_SECTION or time.monotonic() + limit > deadline:
                result = Result("skipped", "out of time")
            else:
                result = step.run(limit)
            outcomes.append((step.section, result.status))
            print(json.dumps({"section": step.section, "name": step.name, **asdict(result)}), file=results, flush=True)
            print(
                f"{result.status:<8}{step.section:<8}{step.name:<44} {' '.join(result.summary.split())[:240]}",
                flush=True,
            )

    passed = sum(status == "pass" for _, status in outcomes)
    print(f"\n{passed} of {len(outcomes)} rows passed on {check.device}; the details are in {options.results}")
    return 0 if outcomes and passed == len(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
