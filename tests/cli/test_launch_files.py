import copy
import json
import resource
import signal
import struct
import subprocess

import pytest

# y[i] = x[i] * scale + offset, with x, scale and offset inside a struct.
PTX = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry affine(.param .align 8 .b8 inputs[16], .param .u64 y)
{
  .reg .b32 %r<5>;
  .reg .b64 %d<3>;
  ld.param.b64 %d0, [inputs];
  ld.param.b32 %r0, [inputs+8];
  ld.param.b32 %r1, [inputs+12];
  ld.param.b64 %d1, [y];
  mov.u32 %r2, %tid.x;
  mul.wide.u32 %d2, %r2, 4;
  add.s64 %d0, %d0, %d2;
  add.s64 %d1, %d1, %d2;
  ld.global.b32 %r3, [%d0];
  cvt.rn.f32.s32 %r1, %r1;
  fma.rn.f32 %r4, %r3, %r0, %r1;
  st.global.b32 [%d1], %r4;
  ret;
}
"""
FIELDS = [
    {"offset": 0, "param": {"buffer": "x"}},
    {"offset": 8, "param": {"f32": 0.5}},
    {"offset": 12, "param": {"i32": -3}},
]
LAUNCH = {
    "ptx": "kernel.ptx",
    "entry": "affine",
    "grid": [1, 1, 1],
    "block": [4, 1, 1],
    "buffers": {
        "x": {"dtype": "f32", "shape": [4], "input": "x.bin"},
        "y": {"dtype": "f32", "shape": [4], "output": "y.bin"},
    },
    "params": [{"struct": {"size": 16, "fields": FIELDS}}, {"buffer": "y"}],
}
MAP = {"buffer": "x", "dtype": "f32", "shape": [1, 4], "strides": [4, 1], "box": [1, 4], "swizzle": 0, "fill": "zero"}
REMOVE = object()


@pytest.fixture
def launch(tmp_path):
    folder = tmp_path / "a földer"
    folder.mkdir()
    (folder / "kernel.ptx").write_text(PTX)
    (folder / "x.bin").write_bytes(struct.pack("4f", 2, 4, 6, 8))
    (folder / "y.bin").write_text("before")
    (folder / "launch.json").write_text(json.dumps(LAUNCH, indent=1))
    return folder / "launch.json"


@pytest.fixture(params=["emulator", "cuda"])
def run(request, smalt, stand_in, launch):
    return lambda status=0: smalt("run", "--device", request.param, launch, status=status, env=stand_in)


def change(launch, path, value):
    document = node = copy.deepcopy(LAUNCH)
    *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    for key in parents:
        node = node[key]
    if value is REMOVE:
        del node[last]
    else:
        node[last] = value
    launch.write_text(json.dumps(document))


def test_runs_a_struct_parameter_from_a_file_saved_on_windows(run, launch):
    launch.write_bytes(b"\xef\xbb\xbf" + launch.read_bytes().replace(b"\n", b"\r\n"))
    launch.with_name("kernel.ptx").write_bytes(b"\xef\xbb\xbf" + PTX.replace("\n", "\r\n").encode())
    assert "ran affine on" in run().stdout
    assert struct.unpack("4f", launch.with_name("y.bin").read_bytes()) == (-2, -1, 0, 1)


def test_file_names_may_have_spaces_and_accents(run, launch):
    text = launch.read_text().replace("y.bin", "r\\u00e9sultat 1.bin")
    for old, new in {"kernel.ptx": "noyau à moi.ptx", "x.bin": "entrée 1.bin"}.items():
        launch.with_name(old).rename(launch.with_name(new))
        text = text.replace(old, new)
    launch.write_text(text, encoding="utf-8")
    run()
    assert struct.unpack("4f", launch.with_name("résultat 1.bin").read_bytes()) == (-2, -1, 0, 1)


@pytest.mark.parametrize(
    ("path", "value", "phrases"),
    [
        ("entry", REMOVE, ['"entry" is missing']),
        ("entry", "other", ["other"]),
        ("entry", 7, ["entry: ", "expected a string, found 7"]),
        ("gird", 1, ['unknown key "gird"']),
        ("ptx", "absent.ptx", ["absent.ptx", "No such file"]),
        ("ptx", ".", ["Is a directory"]),
        ("grid", [1, 1], ["grid: ", "found 2 numbers"]),
        ("grid.1", 0, ["grid[1]: ", "found 0"]),
        ("grid.1", 1.5, ["grid[1]: ", "found 1.5"]),
        ("grid.1", 2**64 - 1, ["grid[1]: ", str(2**64 - 1)]),
        ("block", [1024, 2, 1], ["2048 threads"]),
        ("cluster", [2, 1, 1], ["does not divide"]),
        ("shared_bytes", 300000, ["300000 bytes", "232448"]),
        ("buffers", [], ["buffers: ", "expected an object"]),
        ("buffers.x.dtype", "float", ["buffers.x.dtype: ", '"float"']),
        ("buffers.x.shape", [5], ["has 16 bytes, but 5 f32 takes 20"]),
        ("buffers.y.shape", [2**33, 2**33], ["buffers.y: ", "limit"]),
        ("buffers.x.input", "absent.bin", ["buffers.x.input: ", "absent.bin"]),
        ("buffers.x.output", "./y.bin", ["also written"]),
        ("buffers.x.output", "absent/x.bin", ["absent/x.bin", "No such file"]),
        ("buffers", {name: {"dtype": "u8", "shape": [2**34]} for name in "vwxyz"}, ["the limit is 68719476736"]),
        ("params.1", REMOVE, ["takes 2 parameters, but params has 1"]),
        ("params.1", {"i32": 1}, ["params[1] has 4 bytes, but the kernel's parameter has 8"]),
        ("params.1", {"buffer": "z"}, ["params[1].buffer: ", '"z"']),
        ("params.1", {"i32": 1, "i64": 1}, ["exactly one key"]),
        ("params.1", {"i32": 2**31}, ["2147483648"]),
        ("params.1", {"f32": 1e300}, ["too large"]),
        ("params", [{"struct": {"size": 32764, "fields": []}}] * 1000, ["params[1]: ", "more than 32764 bytes"]),
        ("grid.1", 65536, ["65536 blocks along y", "1 to 65535"]),
        ("params.0.struct.size", 12, ["fields[2]: ", "4 bytes at offset 12"]),
        ("params.0.struct.fields.1.offset", 4, ["byte 4 already belongs"]),
        ("params.1", {"tensor_map": MAP | {"shape": [2, 4]}}, ["spans 32 bytes, but its buffer has 16"]),
        ("params.1", {"tensor_map": MAP | {"box": [1, 3]}}, ["params[1].tensor_map: ", "12 bytes"]),
        ("params.1", {"tensor_map": MAP | {"strides": [5, 1]}}, ["stride of 20 bytes"]),
        ("params.1", {"tensor_map": MAP | {"swizzle": 48}}, ["48 bytes"]),
        ("params.1", {"tensor_map": MAP | {"box": [4]}}, ["2, 2 and 1 axes"]),
    ],
)
def test_a_bad_launch_names_the_place_and_values(run, launch, path, value, phrases):
    change(launch, path, value)
    message = run(status=1).stderr
    for phrase in phrases:
        assert phrase in message
    assert launch.with_name("y.bin").read_text() == "before"
    assert len(list(launch.parent.iterdir())) == 4


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (b"", "line 1"),
        (b'{\n"ptx": "kernel.ptx",\n}', "line 3"),
        (b"[]", "expected an object"),
        (b'{"ptx": "a", "ptx": "b"}', '"ptx" appears twice'),
        (json.dumps(LAUNCH).encode("utf-16"), "UTF-8"),
        (b"[" * 100000, "deeper than 32"),
        (b" " * 2**21, "more than 1048576 bytes"),
        (b'{"' + b"k" * 257 + b'": 0}', "a key has 257 bytes"),
        (b"[" + b"{}," * 340000 + b"{}]", "expected an object"),
    ],
    ids=range(9),
)
def test_malformed_json_is_an_error(smalt, launch, text, phrase):
    launch.write_bytes(text)
    message = smalt("run", launch, status=1, text=False).stderr.decode(errors="replace")
    assert str(launch) in message
    assert phrase in message


def test_an_output_that_was_private_stays_so(run, launch):
    output = launch.with_name("y.bin")
    output.chmod(0o600)
    run()
    assert (output.stat().st_mode & 0o777, output.stat().st_size) == (0o600, 16)


def test_a_fault_exits_with_3_and_writes_nothing(run, launch):
    change(launch, "block.0", 5)
    assert "out_of_bounds" in run(status=3).stderr
    assert launch.with_name("y.bin").read_text() == "before"


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("command", ["run", "compile"])
def test_a_write_that_stops_halfway_leaves_the_output_as_it_was(build, launch, command, is_killed):
    def allow_8_bytes():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8))

    output = launch.with_name("y.bin")
    words = ["--device=emulator", launch] if command == "run" else ["matmul", "-o", output]
    done = subprocess.run([build / "smalt", command, *words], capture_output=True, preexec_fn=allow_8_bytes, timeout=60)
    assert done.returncode == (-signal.SIGXFSZ if is_killed else 1), done.stderr
    assert output.read_text() == "before"
