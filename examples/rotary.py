"""Rotary embedding, in place: element i of each head turns with element i + half, by its position's angle."""

from typing import Any

import smalt


@smalt.kernel
def rotary(x: Any, positions: Any, cosines: Any, sines: Any) -> None:
    """`x` is (tokens, heads, head size), and the tables are (positions, head size / 2)."""
    half = cosines.fixed_extent(1)
    for token, heads in smalt.tiles(x.at(2, 0), (1, 16)):
        position = smalt.load(positions[token])
        cos, sin = (
            smalt.cast(smalt.load(table[position].tile((0,), (half,))), smalt.f32) for table in (cosines, sines)
        )
        first, second = (x[token].tile((heads, part), (16, half)) for part in (0, 1))
        a, b = smalt.load(first), smalt.load(second)
        first[:], second[:] = a * cos - b * sin, b * cos + a * sin
