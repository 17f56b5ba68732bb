"""The k largest elements of each row and their positions, as a mixture of experts routes its tokens."""

import math
from typing import Any

import smalt


@smalt.kernel
def top_k(x: Any, values: Any, positions: Any) -> None:
    """For rows that fit the registers. Of equal elements, the first comes first."""
    width = 1 << (x.fixed_extent(1) - 1).bit_length()
    rows = max(2048 // width, 1)
    for (i,) in smalt.tiles(values.at(1, 0), (rows,)):
        tile = smalt.cast(smalt.load(x.tile((i, 0), (rows, width))), smalt.f32)
        columns = smalt.iota((rows, width), 1)
        is_free = columns < x.shape[1]
        for rank in smalt.range(values.shape[1]):
            top = smalt.max(smalt.select(is_free, tile, -math.inf), 1, keep_dims=True)
            is_top = is_free & ((tile == top) | (tile != tile))  # NaN counts as the largest.
            position = smalt.min(smalt.select(is_top, columns, width), 1, keep_dims=True)
            values.tile((i, rank), (rows, 1))[:], positions.tile((i, rank), (rows, 1))[:] = top, position
            is_free = is_free & (columns != smalt.keep_padding(position))
