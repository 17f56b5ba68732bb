import json
from pathlib import Path
from xml.etree import ElementTree

import pytest


@pytest.mark.parametrize("command", ["run", "compile", "verify", "bench", "devices", "layout", "explain"])
def test_every_command_has_help(smalt, command):
    assert command in smalt("--help").stdout
    assert f"smalt {command}" in smalt(command, "--help").stdout


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("", "Usage"),
        ("frobnicate", "frobnicate"),
        ("run", "LAUNCH.json is required"),
        ("compile conv", "conv not in"),
        ("compile softmax --causal", "options of attention"),
        ("verify attention --shape 8x8", "4 positive numbers"),
        ("layout swizzle --swizzle 48", "48 not in"),
        ("compile matmul --emit sass", "sass not in"),
        ("compile matmul --tile 128x256", "MxNxK"),
        ("bench --shape 0x1x1", "positive"),
        ("verify matmul --device tpu", "tpu"),
        ("verify matmul --sms 0", "--sms"),
    ],
)
def test_bad_usage_exits_with_2(smalt, words, phrase):
    assert phrase in smalt(*words.split(), status=2).stderr


def test_compile_emits_each_form(smalt, tmp_path):
    ptx = smalt("compile", "matmul", "--target", "sm_90a", "--emit", "ptx").stdout
    assert ".target sm_90a" in ptx
    assert "m64n256k16.f32.bf16.bf16" in ptx
    assert " acquire " in smalt("compile", "matmul", "--emit", "ir").stdout
    assert "loader.tma_load" in smalt("compile", "matmul", "--emit", "lowered-ir").stdout
    assert smalt("compile", "matmul", "--emit", "cubin", text=False).stdout.startswith(b"\x7fELF")

    output = tmp_path / "a $(name) with spaces.ptx"
    assert smalt("compile", "matmul", "-o", output).stdout == ""
    assert output.read_text() == ptx


def test_a_failed_compile_leaves_the_output_as_it_was(smalt, tmp_path):
    output = tmp_path / "kernel.ptx"
    output.write_text("before")
    assert "at most 4 stages" in smalt("compile", "matmul", "--stages", "5", "-o", output, status=1).stderr
    assert "sm_90a" in smalt("compile", "matmul", "--target", "sm_70", "-o", output, status=1).stderr
    assert "PATH" in smalt("compile", "matmul", "--emit", "cubin", "-o", output, status=1, env={"PATH": ""}).stderr
    assert "No such file" in smalt("compile", "matmul", "-o", tmp_path / "missing/kernel.ptx", status=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]


def test_devices_lists_gpus_or_says_why_not(smalt, stand_in):
    assert "No GPU was found" in smalt("devices").stdout
    assert "CUDA_ERROR_NO_DEVICE" in smalt("devices", env=stand_in | {"CUDA_VISIBLE_DEVICES": ""}).stdout
    names = [line.split()[0] for line in smalt("devices", env=stand_in).stdout.splitlines()]
    assert names == ["cuda:0", "cuda:1", "emulator"]


def test_verify_uses_a_gpu_when_there_is_one(smalt, stand_in):
    words = ["verify", "matmul", "--shape", "130x72x40"]
    assert "on CPU emulator" in smalt(*words).stdout
    assert "pass against the emulator" in smalt(*words, env=stand_in).stdout
    serialised = {"STAND_IN_JIT_LOG": "ptxas info    : (C7510) Potential Performance Loss"}
    assert "FAIL in the driver's JIT log" in smalt(*words, env=stand_in | serialised, status=1).stdout


@pytest.mark.parametrize("orders", ["", "--a-order column --b-order row", "--out-order column --dtype f16"])
def test_bench_checks_and_times_cublas_beside_smalt(smalt, stand_in, orders):
    words = f"bench --json --rounds 1 --shape 40x24x16 --cublas libcuda.so.1 {orders}"
    compiled, multiplied = map(json.loads, smalt(*words.split(), env=stand_in).stdout.splitlines())
    assert compiled["seconds"] > 0
    assert multiplied["seconds"] > 0
    assert multiplied["cublas_seconds"] > 0


def test_bench_on_the_emulator_says_so(smalt):
    assert "not a GPU's" in smalt("bench", "matmul", "--rounds", "1", "--shape", "64x64x64").stdout


@pytest.mark.parametrize("kernel", ["matmul", "attention", "softmax", "rms_norm"])
@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_120a"])
def test_every_kernel_compiles_and_verifies_for_a_target(smalt, kernel, target):
    assert f".target {target}" in smalt("compile", kernel, "--target", target).stdout
    assert f"emulator ({target}" in smalt("verify", kernel, "--target", target).stdout


def test_layout_draws_threads_and_conflicts(smalt, tmp_path):
    # PTX manual, "Matrix Fragments for mma.m16n8k16": row 9 starts with registers 2 and 3 of lane 4.
    assert smalt("layout", "accumulator").stdout.splitlines()[12].split()[:4] == ["9", "4:2", "4:3", "5:2"]
    assert "8-way bank conflicts" in smalt("layout", "mma-left", "--shape", "16x64", "--swizzle", "0").stdout
    assert "no bank conflict" in smalt("layout", "mma-left", "--shape", "16x64", "--swizzle", "128").stdout
    smalt("layout", "swizzle", "-o", tmp_path / "banks.svg")
    assert len(ElementTree.parse(tmp_path / "banks.svg").findall("{*}rect")) == 1 + 8 * 64
    assert "16 x 8" in smalt("layout", "accumulator", "--shape", "10x10", status=1).stderr


def test_explain_serves_people_and_tools(smalt):
    codes = [entry["code"] for entry in json.loads(smalt("explain", "--json").stdout)]
    assert [line.split()[0] for line in smalt("explain").stdout.splitlines()] == codes
    assert "This works:" in smalt("explain", "shape-mismatch").stdout
    error = json.loads(smalt("compile", "matmul", "--stages", "9", "--json", status=1).stderr)
    assert error["code"] in codes
    assert "at most 4 stages" in error["fix"]
    assert "lists them" in smalt("explain", "nonsense", status=1).stderr


def test_the_page_of_errors_is_current(smalt):
    page = Path(__file__).parents[2] / "docs/errors.md"
    assert page.read_text() == smalt("explain", "--full").stdout, "run: smalt explain --full > docs/errors.md"
