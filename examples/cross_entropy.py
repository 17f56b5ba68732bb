"""Each row's cross-entropy, over a vocabulary of any size, reading the logits once."""

import math
from typing import Any

import smalt

WIDTH = 4096


@smalt.kernel
def cross_entropy(logits: Any, labels: Any, losses: Any) -> None:
    """A negative label is ignored, and gives a loss of 0."""
    for (row,) in smalt.tiles(losses, (1,)):
        top, total = smalt.cast(-math.inf, smalt.f32), smalt.cast(0, smalt.f32)
        for part in smalt.range((logits.shape[1] + WIDTH - 1) // WIDTH):
            x = smalt.cast(smalt.load(logits[row].tile((part,), (WIDTH,))), smalt.f32)
            new_top = smalt.maximum(top, smalt.max(x, 0))
            shift = smalt.select(new_top == -math.inf, 0, new_top)
            total = total * smalt.exp(top - shift) + smalt.sum(smalt.exp(x - shift), 0)
            top = new_top
        label = smalt.load(labels[row])
        losses[row] = smalt.select(label < 0, 0, top + smalt.log(total) - smalt.load(logits[row, label]))
