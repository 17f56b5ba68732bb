"""Time the library beside its peers on a GPU, after checking both against float64."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .report import Record, line_of, plot_of, summary_of

try:
    import torch

    from .rows import Call, Case, Maker, rows
except ModuleNotFoundError as missing:
    sys.exit(f"error: the suite reaches its peers through PyTorch ({missing})\n  fix: pip install torch")


def seconds_of(calls: dict[str, Call], make: Maker) -> dict[str, float]:
    """Medians. The calls alternate, and a large store before each empties the L2 cache and lets the host get ahead."""
    if make.device == "cpu":
        starts = {name: (time.perf_counter(), call(), time.perf_counter()) for name, call in calls.items()}
        return {name: end - start for name, (start, _, end) in starts.items()}
    cache = torch.empty(2**29, dtype=torch.int8, device=make.device)
    events: dict[str, list[Any]] = {name: [] for name in calls}
    for _ in range(31):
        for name, call in calls.items():
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            cache.zero_()
            start.record()
            call()
            end.record()
            events[name].append((start, end))
    torch.cuda.synchronize()
    return {
        name: statistics.median(start.elapsed_time(end) for start, end in each) / 1e3 for name, each in events.items()
    }


def measure_roof(make: Maker) -> Record:
    size = 64 if make.is_rehearsal else 8192
    a, source = make.normal(size, size), make.normal(4 * size, size)
    copy = torch.empty_like(source)
    seconds = seconds_of({"product": lambda: a @ a.T, "copy": lambda: copy.copy_(source)}, make)
    return {
        "device": "the emulator, whose times say nothing of a GPU"
        if make.device == "cpu"
        else torch.cuda.get_device_name(),
        "operations_per_second": 2 * size**3 / seconds["product"],
        "bytes_per_second": 2 * source.nbytes / seconds["copy"],
    }


def trouble_with(call: Call, case: Case, exact: Any) -> str:
    try:
        error = float((case.sample(call()).detach().double() - exact).abs().max() / exact.abs().max())
    except Exception as raised:  # A peer that this card or PyTorch lacks must not lose the row.
        return f"{type(raised).__name__}: {' '.join(str(raised).split())[:300]}"
    return "" if error <= 2**-6 else f"its error is {error:.3g} of the largest result"


def measure(build: Callable[[Maker], Case], make: Maker) -> Record:
    torch.manual_seed(0)
    case = build(make)
    exact = case.exact().detach()
    if trouble := trouble_with(case.ours, case, exact):
        return {"error": trouble}
    failed = {name: trouble for name, call in case.peers.items() if (trouble := trouble_with(call, case, exact))}
    seconds = seconds_of(
        {"": case.ours} | {name: call for name, call in case.peers.items() if name not in failed}, make
    )
    traffic = sum(getattr(each, "nbytes", each) for each in case.traffic)
    return {"seconds": seconds.pop(""), "peers": seconds | failed, "operations": case.operations, "bytes": traffic}


def run(options: argparse.Namespace) -> Iterator[Record]:
    chosen = [(name, build) for name, build in rows() if any(name.startswith(each) for each in options.rows or [""])]
    if not chosen:
        sys.exit(f"error: no row starts with {options.rows[0]!r}\n  fix: choose from --list")
    if not (options.rehearse or torch.cuda.is_available()):
        sys.exit("error: PyTorch sees no GPU\n  fix: to try the suite on the emulator, pass --rehearse")
    make = Maker("cuda" if torch.cuda.is_available() else "cpu", options.rehearse)
    roof = measure_roof(make)
    for name, build in chosen:
        yield {"name": name} | roof | measure(build, make)


def read(path: Path) -> list[Record]:
    try:
        records = [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
        return records if all(map(line_of, records)) and records else sys.exit(f"error: {path} holds no rows")
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"error: {path} is not what --json prints: {error}")


def main() -> int:
    parser = argparse.ArgumentParser("smalt bench suite", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="run only the rows whose names start with one of these")
    parser.add_argument("--list", action="store_true", help="print the rows' names")
    parser.add_argument("--rehearse", action="store_true", help="use small sizes, and without a GPU the emulator")
    parser.add_argument("--json", action="store_true", help="print a JSON object for each row")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="also draw each row's share of the roofline")
    parser.add_argument(
        "--results", type=Path, metavar="FILE", help="report what --json printed earlier, and run nothing"
    )
    options = parser.parse_args()
    if options.list:
        print(*dict(rows()), sep="\n")
        return 0
    if options.plot and not options.plot.parent.is_dir():
        parser.error(f"there is no folder {options.plot.parent}")

    records = []
    for record in read(options.results) if options.results else run(options):
        records.append(record)
        print(json.dumps(record) if options.json else line_of(record), flush=True)
    if not options.json:
        print(f"\nOn {records[0]['device']}:", *summary_of(records), sep="\n")
    if options.plot:
        options.plot.write_text(plot_of(records))
    return int(any("error" in record for record in records))


if __name__ == "__main__":
    sys.exit(main())
