"""Random chains of views, against the same steps on an array of positions, where -1 stands for outside."""

import os
import random

import numpy as np
import pytest
from reference import TARGETS

import smalt

CHAINS = int(os.environ.get("SMALT_RANDOM_KERNELS", "400"))


class Chain:
    """Each step takes a view, and a zero that is known only when the kernel runs."""

    def __init__(self, choices, shape):
        self.choices, self.steps = choices, []
        self.positions = np.arange(np.prod(shape)).reshape(shape)
        self.is_known = [False] * len(shape)

    def view_of(self, ref, zero):
        for step in self.steps:
            ref = step(ref, zero)
        return ref

    def take(self, axis, wanted):
        extent = self.positions.shape[axis]
        padded = np.insert(self.positions, extent, -1, axis)
        self.positions = padded.take(np.where((wanted >= 0) & (wanted < extent), wanted, extent), axis)

    def any_axis(self):
        axis = self.choices.randrange(self.positions.ndim)
        return axis, self.positions.shape[axis], self.choices.randrange(2)

    def slice(self):
        axis, extent, is_late = self.any_axis()
        step = self.choices.choice([1, 1, 2, 3])
        if self.is_known[axis]:
            start = self.choices.randrange(extent)
            length = self.choices.randint(1, -(-(extent - start) // step))
        else:
            start, length = self.choices.choice([0, 1, 4, -3, -8]), self.choices.choice([1, 4, 13, 16])
        has_late_length = not self.is_known[axis] and self.choices.randrange(2)
        self.steps.append(
            lambda ref, zero: ref.slice(
                axis, start + zero if is_late else start, length + zero if has_late_length else length, step
            )
        )
        self.take(axis, start + step * np.arange(length))
        self.is_known[axis] = not has_late_length

    def transpose(self):
        order = self.choices.sample(range(self.positions.ndim), self.positions.ndim)
        self.steps.append(lambda ref, _: ref.transposed(order))
        self.positions, self.is_known = self.positions.transpose(order), [self.is_known[axis] for axis in order]

    def index(self):
        axis, extent, is_late = self.any_axis()
        if self.positions.ndim > 1:
            place = self.choices.randrange(extent + (not self.is_known[axis]))
            self.steps.append(lambda ref, zero: ref.at(axis, place + zero if is_late else place))
            self.take(axis, np.array(place))
            self.is_known.pop(axis)

    def tiled(self):
        *others, extent = self.positions.shape
        if len(others) < 3 and self.is_known[-1]:
            size = self.choices.choice([each for each in (1, 2, 3, 4, 8) if extent % each == 0])
            self.steps.append(lambda ref, _: ref.tiled((size,)))
            self.positions = self.positions.reshape(*others, -1, size)
            self.is_known.append(True)

    def tile(self):
        shape = [self.choices.choice([1, 2, 4, 5, 16][: 7 - self.positions.ndim]) for _ in self.positions.shape]
        index = [
            self.choices.randrange(-(-whole // part)) for whole, part in zip(self.positions.shape, shape, strict=True)
        ]
        is_late = self.choices.randrange(2)
        self.steps.append(lambda ref, zero: ref.tile([each + zero if is_late else each for each in index], shape))
        for axis, size in enumerate(shape):
            self.take(axis, index[axis] * size + np.arange(size))
        self.is_known = [True] * len(shape)

    def reshape(self):
        count = self.positions.size
        first = self.choices.choice([each for each in range(1, count + 1) if count % each == 0])
        self.steps.append(lambda ref, _: ref.reshaped((first, count // first)))
        self.positions, self.is_known = self.positions.reshape(first, -1), [True, True]


def check_chain(seed):
    choices = random.Random(seed)
    chain = Chain(choices, shape := choices.choices([1, 3, 8, 17, 32], k=choices.randint(1, 3)))
    for step in choices.choices([chain.slice, chain.transpose, chain.index], k=choices.randrange(4)):
        step()
    chain.tile()
    for step in choices.choices(
        [chain.slice, chain.transpose, chain.index, chain.tiled, chain.tile, chain.reshape], k=choices.randrange(4)
    ):
        step()
    positions, use = chain.positions, choices.choice(["load", "fetch", "store"])

    @smalt.kernel
    def kernel(x, other, zero, *, view_of):
        view, tile = view_of(x, zero), other.tile((0,) * positions.ndim, positions.shape)
        if use == "store":
            view[...] = smalt.load(tile)
        else:
            tile[...] = smalt.fill_padding(smalt.load(smalt.Ring().fetch(view) if use == "fetch" else view), -1)

    dtype = choices.choice([np.int8, np.float16, np.float32, np.int64])
    x = (np.arange(np.prod(shape)) % 100 + 1).reshape(shape).astype(dtype, order=choices.choice("CF"))
    other, wanted = np.full(positions.shape, -7, dtype), x.flatten()
    try:
        kernel(x, other, 0, view_of=chain.view_of, target=choices.choice(TARGETS))
    except smalt.Error as error:
        assert use == "fetch" and "plain block of memory" in error.message, (seed, error)
        return
    if use == "store":
        wanted[positions[positions >= 0]] = -7
        assert np.array_equal(x.flatten(), wanted), seed
    else:
        assert np.array_equal(other, np.where(positions >= 0, wanted[positions], -1)), seed


@pytest.mark.parametrize("part", range(4))
def test_views_compose_in_any_order(part):
    for seed in range(part, CHAINS, 4):
        check_chain(seed)


def test_a_tiled_tensor_is_sliced_between_its_tiles():
    @smalt.kernel
    def middle(x, out):
        out.tile((0, 0), (4, 4))[:] = smalt.load(x.tiled((4,))[1:-1].tile((0, 0), (4, 4)))

    middle(np.arange(14), out := np.empty((4, 4), np.int64))
    assert out.ravel().tolist() == [*range(4, 12), *[0] * 8]
