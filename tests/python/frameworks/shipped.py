"""An operator of an author's own, for each framework's tests."""

import smalt


@smalt.kernel
def scale_kernel(x, factor, out, *, power):
    for index in smalt.tiles(out, (8, 64)):
        out.tile(index, (8, 64))[...] = smalt.load(x.tile(index, (8, 64))) ** power * factor


@smalt.operator(scale_kernel)
def scale(x, factor: float, *, power: int = 1):
    return x.shape, x.dtype
