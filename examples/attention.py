"""The library's flash attention, src/ops/attention.cpp, line for line in Python."""

import math

import smalt
from smalt import Ref, Value


@smalt.kernel
def attention(q: Ref, k: Ref, v: Ref, out: Ref, scale: Value, *, m: int = 128, n: int = 128, d: int = 128) -> None:
    query_ring, key_ring, value_ring = smalt.Ring(stages=1), smalt.Ring(), smalt.Ring()
    for batch, head, i, _ in smalt.tiles(out, (1, 1, m, d)):
        kv_head = smalt.divide(head, smalt.divide(q.shape[1], k.shape[1]))
        steps = smalt.maximum(smalt.divide(k.shape[2] + (n - 1), n), 1)
        queries = query_ring.fetch(q[batch, head].tile((i, 0), (m, d)))

        def keys(j: Value | int) -> Ref:
            return key_ring.fetch(k[batch, kv_head].tile((j, 0), (n, d))).T

        def values(j: Value | int) -> Ref:
            return value_ring.fetch(v[batch, kv_head].tile((j, 0), (n, d)))

        top, total = smalt.full((m, 1), -math.inf, smalt.f32), smalt.full((m, 1), 0, smalt.f32)
        last_excess = total

        def softmax_step(scores: smalt.Accumulator) -> tuple[Value, Value]:
            nonlocal top, total, last_excess
            s = smalt.fill_padding(scores.value(), -math.inf)
            to_log2 = scale * math.log2(math.e)
            new_top = smalt.maximum(top, smalt.max(s, 1, keep_dims=True))
            base = smalt.select(new_top == -math.inf, 0, new_top)
            # The shift's rounding stays in each exponent. For huge scores, a power of two avoids it.
            power = smalt.bitcast(smalt.bitcast(to_log2, smalt.i32) & 0x7F800000, smalt.f32)
            factor = smalt.select(abs(base * to_log2) < 2.0**27, to_log2, power)
            shift = -base * factor
            excess = smalt.fma(base, factor, shift)
            weights = smalt.exp2(smalt.fma(s, factor, shift))
            shrink = smalt.exp2(smalt.fma(top - base, factor, excess - last_excess))
            last_excess = excess
            total = smalt.fma(total, shrink, smalt.sum(weights, 1, keep_dims=True))
            top = new_top
            return weights, shrink

        first = smalt.Accumulator((m, n))
        first_keys = keys(0)
        smalt.take_turns(lambda: smalt.mma(first, queries, first_keys))
        weights = softmax_step(first)[0].astype(v.dtype)
        result = smalt.Accumulator((m, d))
        for j in smalt.range(1, steps):
            next_keys, last_values = keys(j), values(j - 1)
            scores = smalt.Accumulator((m, n))

            @smalt.take_turns
            def products() -> None:
                smalt.mma(scores, queries, next_keys)
                smalt.mma(result, weights, last_values)

            next_weights, shrink = softmax_step(scores)
            result.set(result.value() * shrink)
            weights = next_weights.astype(v.dtype)
        last_values = values(steps - 1)
        smalt.take_turns(lambda: smalt.mma(result, weights, last_values))
        out[batch, head].tile((i, 0), (m, d))[...] = result.value() * smalt.select(total == 0, 0, 1 / total)
