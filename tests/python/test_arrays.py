import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import smalt


@smalt.kernel
def double(x, y):
    for index in smalt.tiles(y, (8, 32)):
        y.tile(index, (8, 32))[...] = smalt.load(x.tile(index, (8, 32))) * 2


class Bare:
    """An array that offers nothing but DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


class Old(Bare):
    def __dlpack__(self, stream=None):
        return self._array.__dlpack__()


@pytest.mark.parametrize("wrap", [np.asarray, Bare, Old])
@pytest.mark.parametrize("key", [np.s_[:20, :30], np.s_[1:41:2, 3:33], np.s_[19::-1, 59::-2]], ids=str)
def test_strides_are_obeyed_without_a_copy(wrap, key):
    x = np.arange(3600, dtype=np.float32).reshape(60, 60)
    y, expected = np.zeros((60, 60), np.float32, order="F"), np.zeros((60, 60))
    double(wrap(x[key]), wrap(y[key]))
    expected[key] = x[key] * 2
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(
    "dtype",
    [
        np.int8,
        np.uint16,
        np.int64,
        np.float16,
        np.float64,
        ml_dtypes.bfloat16,
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e5m2,
    ],
)
def test_dtypes(dtype):
    x = np.broadcast_to(np.arange(5).astype(dtype), (3, 5))
    y = np.zeros((3, 5), dtype)
    double(x, y)
    assert y.astype(float).tolist() == [[0, 2, 4, 6, 8]] * 3


@pytest.mark.parametrize("dtype", [np.complex64, ">f4", object, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e4m3])
def test_other_dtypes_are_refused(raises, dtype):
    with raises("dtype-mismatch", source="double("):
        double(np.zeros((2, 2), dtype), np.zeros((2, 2), np.float32))


def test_bad_outputs_are_refused_untouched(raises):
    x, y = np.ones((4, 4), np.float32), np.zeros((4, 4), np.float32)
    with raises("overlapping-tensors", "share memory"):
        double(x, np.lib.stride_tricks.as_strided(y, strides=(4, 4)))
    y.flags.writeable = False
    for wrap in (np.asarray, Bare):
        with raises("invalid-argument", "y (4 x 4 f32)", "read-only"):
            double(x, wrap(y))
    with raises("invalid-argument", "read-only", source="softmax"):
        smalt.ops.softmax(x, out=y)
    with raises("invalid-argument", "list", source="double("):
        double([[1.0]], x)
    with raises("invalid-argument", "'y'", source="double("):
        double(x)
    assert not y.any()


def test_a_tensor_of_smalts_own_is_shared_with_numpy():
    tensor = smalt.Tensor.from_list(range(6), (2, 3), smalt.f32, smalt.Device.emulator())
    view = np.from_dlpack(tensor.T)
    double(np.ones((2, 3), np.float32), tensor)
    assert tensor.slice(1, 1, 2).as_(smalt.i32).to_list() == [2**30] * 2 and tensor.device.is_emulator
    del tensor
    assert view.tolist() == [[2, 2]] * 3


def test_a_profile_counts_python_lines():
    profiles = []
    double(
        np.ones((8, 32), np.float32),
        np.ones((8, 32), np.float32),
        target=smalt.Device.emulator(on_profile=profiles.append),
    )
    assert {line.place.rpartition("/")[2]: line.global_bytes_used for line in profiles[0]}["test_arrays.py:17"] == 2048


def test_threads_trace_and_launch_at_once():
    @smalt.kernel
    def count(out, *, step):
        total = 0
        for _ in smalt.range(10):
            time.sleep(0.001)
            total += step
        out[0] = total

    def run(step):
        out = np.zeros(1, np.int32)
        count(out, step=step)
        return out[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, [1, 2, 3, 4] * 4)) == [10, 20, 30, 40] * 4


def test_other_threads_run_meanwhile_and_ctrl_c_stops_the_emulator():
    @smalt.kernel
    def endless(out):
        x = smalt.full((64, 128), 1.0, smalt.f32)
        for _ in smalt.range(2**24):
            x = smalt.sin(x)
        out.tile((0, 0), (64, 128))[...] = x

    out = np.zeros((64, 128), np.float32)
    endless.compile(out)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        endless(out)
    signal.signal(signal.SIGINT, previous)


GPU_PROGRAM = """
import ctypes, numpy as np, smalt
from test_arrays import Bare, double

class Recording(Bare):
    def __dlpack__(self, **options):
        print("producer saw", options["stream"] == (stream.value if is_explicit else 1))
        return super().__dlpack__(**options)

gpu = smalt.Device.cuda()
x, y = (smalt.Tensor.from_list([number] * 4, (2, 2), smalt.f32, gpu) for number in (3, 0))
stream, driver = ctypes.c_void_p(), ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
driver.cuCtxPushCurrent_v2(context)
driver.cuStreamCreate(ctypes.byref(stream), 0)
driver.stand_in_last_stream.restype = ctypes.c_void_p
for is_explicit in (False, True):
    double(Recording(x), y, **({"stream": stream.value} if is_explicit else {}))
    print(y.to_list(), driver.stand_in_last_stream() == (stream.value if is_explicit else None))
result = smalt.ops.softmax(x)
print(result.device.name, result.to_list())
try:
    double(np.ones((2, 2), np.float32), y)
except smalt.Error as error:
    print(error.code, "different devices" in error.message)
"""


def test_cuda_arrays_run_on_their_gpu_and_stream(python, stand_in):
    assert python(
        f"import sys; sys.path.append({os.path.dirname(__file__)!r})" + GPU_PROGRAM, stand_in
    ).splitlines() == [
        *["producer saw True", "[6.0, 6.0, 6.0, 6.0] True"] * 2,
        "cuda:0 [0.5, 0.5, 0.5, 0.5]",
        "invalid-argument True",
    ]
