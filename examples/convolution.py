"""A 3 x 3 convolution as an implicit matmul: each tap multiplies a shifted run of pixels, with zeros past the edges."""

from typing import Any

import smalt


@smalt.kernel
def convolve(x: Any, weights: Any, out: Any, *, pixels: int = 128, filters: int = 128) -> None:
    """`x` and `out` are (images, height, width, channels), and `weights` is (3, 3, in channels, out channels)."""
    depth, ring = 64, smalt.Ring()
    for image, y, i, j in smalt.tiles(out, (1, 1, pixels, filters)):
        total = smalt.Accumulator((pixels, filters))
        for tap in smalt.range(9):
            down, across = tap // 3, tap % 3
            shifted = x[image, y + down - 1].slice(0, i * pixels + across - 1, pixels)
            for step in smalt.range((x.shape[3] + depth - 1) // depth):
                a, b = ring.fetch(
                    [shifted.tile((0, step), (pixels, depth)), weights[down, across].tile((step, j), (depth, filters))]
                )
                smalt.mma(total, a, b)
        out[image, y].tile((i, j), (pixels, filters))[:] = total.value()
