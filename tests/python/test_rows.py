import numpy as np
import pytest
from reference import BF16, TARGETS, assert_within, card, draw, exact, seeded

import smalt
from smalt import ops


@pytest.mark.parametrize("target", TARGETS)
def test_rows_of_any_length(target):
    random = seeded(target)
    for index, length in enumerate([1, 77, 4096, 16385, 50257, 262144, 262145]):
        dtype = [np.float32, BF16, np.float16][(index + TARGETS.index(target)) % 3]
        x = (draw(random, 2, 3, length) + 50).astype(dtype)[:, :2]  # A large mean would spoil a sum of raw squares.
        weight, bias = draw(random, length, dtype=dtype), draw(random, length, dtype=np.float32)
        rows, device = exact(x), card(target, 8)
        wanted = np.exp(rows) / np.exp(rows).sum(-1, keepdims=True)
        assert_within(ops.softmax(x, target=device), wanted, 2**-19 * wanted)
        wanted = rows / np.sqrt((rows**2).mean(-1, keepdims=True) + 0.1) * exact(weight)
        assert_within(ops.rms_norm(x, weight, 0.1, target=device), wanted, 2**-19 * np.abs(wanted))
        wanted = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + 1e-5) * exact(weight)
        bound = 2**-22 * 50 * np.abs(exact(weight)) + 2**-19 * np.abs(wanted)
        assert_within(ops.layer_norm(x, weight, bias, target=device), wanted + bias, bound)


@pytest.mark.parametrize("length", [100, 40000, 300000])
def test_softmax_of_extremes_is_as_pytorchs(length):
    x = np.full((4, length), -np.inf, np.float32)
    x[1, -2:], x[2], x[3, 5] = 3e38, -3e38, np.inf
    wanted = np.zeros_like(x)
    wanted[[0, 3]], wanted[1, -2:], wanted[2] = np.nan, 0.5, 1 / length
    np.testing.assert_allclose(ops.softmax(x), wanted, 1e-6)


def test_a_row_that_fits_a_cluster_is_read_once():
    lines = []
    x = np.ones((1, 262144), np.float32)
    ops.softmax(x, target=smalt.Device.emulator(on_profile=lines.extend))
    assert sum(line.global_bytes_used for line in lines) == 2 * x.nbytes
