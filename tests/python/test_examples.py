import numpy as np
import pytest
from convolution import convolve
from cross_entropy import cross_entropy
from reference import BF16, TARGETS, assert_within, card, draw, exact, seeded
from rotary import rotary
from swiglu import swiglu
from top_k import top_k

pytestmark = pytest.mark.parametrize("target", TARGETS)


def run(kernel, *arrays, target):
    kernel(*arrays, target=card(target))
    assert kernel.compile(*arrays, target=card(target)).assemble().blemishes == []


def test_swiglu(target):
    random = seeded(target)
    x, weights, out = draw(random, 300, 200) / 8, draw(random, 2, 200, 136), np.empty((300, 136), np.float16)
    run(swiglu, x, *weights, out, target=target)
    gate, up = exact(x) @ exact(weights)
    assert_within(out, gate / (1 + np.exp(-gate)) * up, 1e-4)


def test_rotary(target):
    random = seeded(target)
    x, positions = draw(random, 7, 20, 96, dtype=BF16), random.integers(0, 50, 7)
    turns = np.exp(1j * np.arange(50)[:, None] / 10000 ** (np.arange(48) / 48))
    wanted = (exact(x[..., :48]) + 1j * exact(x[..., 48:])) * turns[positions, None]
    run(rotary, x, positions, turns.real.astype(np.float32), turns.imag.astype(np.float32), target=target)
    assert_within(x, np.concatenate([wanted.real, wanted.imag], -1), 1e-6)


def test_cross_entropy(target):
    logits, labels = draw(seeded(target), 4, 50257) * 9, np.array([0, 50256, -100, 30000])
    logits[3, :9000] = -np.inf
    run(cross_entropy, logits, labels, losses := np.empty(4, np.float32), target=target)
    assert_within(losses, (np.logaddexp.reduce(exact(logits), 1) - logits[range(4), labels]) * (labels >= 0), 2e-5)


def test_top_k(target):
    x = draw(seeded(target), 37, 60, dtype=BF16)
    x[0], x[1] = 1, -np.inf
    run(top_k, x, values := np.empty((37, 6), BF16), positions := np.empty((37, 6), np.int64), target=target)
    wanted = np.argsort(-exact(x), 1, kind="stable")[:, :6]
    assert np.array_equal(positions, wanted) and np.array_equal(values, np.take_along_axis(x, wanted, 1))


@pytest.mark.parametrize("channels", [3, 72])
def test_convolution(target, channels):
    random = seeded(target)
    x, weights, out = (
        draw(random, 2, 3, 140, channels),
        draw(random, 3, 3, channels, 40),
        np.empty((2, 3, 140, 40), np.float16),
    )
    run(convolve, x, weights, out, target=target)
    padded = np.pad(exact(x), [(0, 0), (1, 1), (1, 1), (0, 0)])
    wanted = sum(padded[:, y : y + 3, z : z + 140] @ exact(weights[y, z]) for y in range(3) for z in range(3))
    assert_within(out, wanted, 2**-18 * 9 * channels)
