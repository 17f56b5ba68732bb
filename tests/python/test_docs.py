"""The manual's Python and shell samples. Those of a page run in order, after a preamble of the names they use."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMON = """
import math, ml_dtypes, numpy as np, smalt
from smalt import ops
a = b = x = w = g = r = np.ones((64, 64), np.float16)
bias = weight = row_scales = column_scales = a[0]
c, out, q = np.empty_like(a), np.empty(64, np.float32), a[None, None]
k = v = q
"""
PREAMBLES = {
    "README": "",
    "library": "x8 = w8 = x.astype(ml_dtypes.float8_e4m3fn); weights = x.astype(np.int8); scales = x[:2]",
    "python": "times = smalt.operator(print)(lambda x, y: (x.shape, x.dtype))",
    "tuning": """
@smalt.kernel
def my_kernel(a, b, c, *, width, stages):
    for i, j in smalt.tiles(c, (64, width)):
        c.tile((i, j), (64, width))[:] = smalt.load(smalt.Ring(stages).fetch(a.tile((i, j), (64, width))))
""",
}


def samples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page, "python")], ids=lambda page: page.stem)
def test_python_samples_run(page, tmp_path, monkeypatch, python):
    monkeypatch.chdir(tmp_path)
    preamble = [COMMON, PREAMBLES[page.stem], ""] if page.stem in PREAMBLES else []
    Path("transpose.py").write_text("\n".join(preamble + samples(page, "python")))
    printed = python("import runpy; runpy.run_path('transpose.py')")
    if page.stem == "debugging":
        (shown,) = samples(page, "text")
        assert re.sub(r"ptx:\d+", "", shown) in re.sub(r"ptx:\d+", "", printed)
        assert shown in (ROOT / "README.md").read_text()


def test_commands_run(tmp_path):
    lines = [line for page in PAGES for sample in samples(page, "sh") for line in sample.splitlines()]
    # The others need a GPU, or a file of the reader's.
    commands = [shlex.split(line, comments=True) for line in lines if re.match(r"smalt (?!bench|run)", line)]
    assert commands
    for _, *words in commands:
        subprocess.run(
            [Path(os.environ["SMALT_BUILD"], "smalt"), *words], cwd=tmp_path, check=True, capture_output=True
        )


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            linked = (page.parent / path if path else page).read_text()
            headings = [
                re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in re.findall(r"(?m)^#+ (.*)", linked)
            ]
            assert not anchor or anchor in headings, f"{page.name} links to {path}#{anchor}"
