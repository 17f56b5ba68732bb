"""A few lines of PTX as a whole launch, and the means to plant a fault in them."""

import json
import re
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
WORDS = 4096
FAULT_STATUS = 3
TMA_TARGETS = ["sm_90a", "sm_100a", "sm_120a"]
CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"

FRAME = """.version 9.0
.target {target}
.address_size 64
.extern .shared .align 1024 .b8 tile[];
{module}
.visible .entry test(.param .u64 data, .param .u64 blank, .param .align 64 .b8 map[128]) {directives}
{{
  .shared .align 8 .b64 bars[4];
  .reg .pred %p<8>, %first, %lead;
  .reg .b16 %h<8>;
  .reg .b32 %r<40>, %t, %lane, %b, %s, %mine, %next, %bar;
  .reg .b64 %d<8>, %g, %own, %u, %map;
  mov.u32 %t, %tid.x; mov.u32 %lane, %laneid; mov.u32 %b, %ctaid.x;
  setp.eq.u32 %first, %t, 0; setp.eq.u32 %lead, %b, 0;
  mov.u32 %s, tile; mov.u32 %bar, bars; mad.lo.u32 %mine, %t, 4, %s;
  add.u32 %next, %t, 1; rem.u32 %next, %next, {threads}; mad.lo.u32 %next, %next, 4, %s;
  ld.param.u64 %g, [data]; ld.param.u64 %u, [blank]; mov.u64 %map, map; cvta.param.u64 %map, %map;
  {{ .reg .b32 id; mad.lo.u32 id, %b, {threads}, %t; mad.wide.u32 %own, id, 4, %g; }}
{body}
}}
"""


def wait(barrier: str = "%bar", parity: int | str = 0, qualifiers: str = "") -> str:
    test = f"mbarrier.try_wait.parity{qualifiers}.shared.b64 done, [{barrier}], {parity};"
    return f"{{ .reg .pred done; again: {test} @!done bra again; }}"


def registers(first: int, count: int, prefix: str = "%r") -> str:
    return "{" + ", ".join(f"{prefix}{first + index}" for index in range(count)) + "}"


@dataclass(frozen=True)
class Kernel:
    """What the body starts with:

    %t, %lane, %b      the thread's, lane's and block's index; %first and %lead say that %t and %b are 0
    %s, %mine, %next   16 KiB of shared memory, this thread's word in it, and the next thread's
    %bar               room for four mbarriers
    %g, %own           the buffer `data`, and this thread's word in it
    %u, %map           the unwritten buffer `blank`, and a tensor map over `data`
    """

    smalt: Path
    folder: Path
    body: str
    threads: int = 64
    blocks: int = 1
    cluster: int = 1
    shared_bytes: int = 4 * WORDS
    target: str = "sm_90a"
    directives: str = ""
    module: str = ""
    options: Sequence[str] = ()
    data: Array = field(default_factory=lambda: np.zeros(WORDS, np.int32))
    tensor_map: dict[str, Any] = field(default_factory=dict)

    def command(self, *options: str) -> list[str]:
        (self.folder / "kernel.ptx").write_text(FRAME.format(**vars(self)))
        self.data.tofile(self.folder / "data.bin")
        words = self.data.nbytes // 4
        tensor_map = {"buffer": "data", "dtype": "i32", "shape": [words], "strides": [1], "box": [64]}
        launch = {
            "ptx": "kernel.ptx",
            "entry": "test",
            "grid": [self.blocks, 1, 1],
            "block": [self.threads, 1, 1],
            "cluster": [self.cluster, 1, 1],
            "shared_bytes": self.shared_bytes,
            "buffers": {
                "data": {"dtype": "i32", "shape": [words], "input": "data.bin", "output": "result.bin"},
                "blank": {"dtype": "i32", "shape": [WORDS]},
            },
            "params": [{"buffer": "data"}, {"buffer": "blank"}, {"tensor_map": tensor_map | self.tensor_map}],
        }
        (self.folder / "launch.json").write_text(json.dumps(launch))
        return [str(self.smalt), "run", "--device=emulator", str(self.folder / "launch.json"), *self.options, *options]

    def run(self, *options: str, status: int = 0) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(self.command(*options), capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done

    def verified(self) -> "Kernel":
        self.run("--strict")
        subprocess.run(["ptxas", f"-arch={self.target}", "-O0", "kernel.ptx"], cwd=self.folder, check=True)
        return self

    def result(self, dtype: Any = np.int32) -> Array:
        """`data` after the last run that succeeded."""
        return np.fromfile(self.folder / "result.bin", dtype)

    def changed(self, old: str, new: str) -> "Kernel":
        assert old in self.body
        return replace(self, body=self.body.replace(old, new))

    def without(self, text: str) -> "Kernel":
        return self.changed(text, "")

    def using(self, **settings: Any) -> "Kernel":
        return replace(self, **settings)

    def faults(self, kind: str, *phrases: str, options: Sequence[str] = ()) -> None:
        report = self.run(*options, status=FAULT_STATUS).stderr
        assert re.search(rf"error\[kernel-fault\]: {kind}:", report), report
        for phrase in phrases:
            assert phrase in report, report

    def bends(self, kind: str, *phrases: str) -> None:
        """It gets a warning, which --strict makes a fault."""
        assert f"warning: {kind}:" in self.run().stderr
        self.faults(kind, *phrases, options=["--strict"])

    def lacks_proxy_fence(self, write: str, read: str, options: Sequence[str] = ()) -> None:
        """The report names the first lines that hold these two texts."""
        self.faults(
            "unordered", "no proxy fence", f"{self.line_of(write)}\n", f"{self.line_of(read)}\n", options=options
        )

    def is_refused(self, *phrases: str) -> None:
        report = self.run(status=1).stderr
        for phrase in phrases:
            assert phrase in report, report

    def line_of(self, text: str) -> str:
        ptx = FRAME.format(**vars(self))
        return f"kernel.ptx:{1 + ptx[: ptx.index(text)].count(chr(10))}"


MakeKernel = Callable[..., Kernel]
