"""silu(x w_gate) * (x w_up): both products share each tile of x, and neither reaches memory."""

from typing import Any

import smalt


@smalt.kernel
def swiglu(x: Any, w_gate: Any, w_up: Any, out: Any) -> None:
    m, n, k = 128, 128 if smalt.current_target() in ("sm_90a", "sm_100a") else 64, 64
    for i, j in smalt.tiles(out, (m, n)):
        gate, up = smalt.Accumulator((m, n)), smalt.Accumulator((m, n))
        for a, b, c in smalt.pipeline(
            x.tile_row(i, (m, k)), w_gate.tile_column(j, (k, n)), w_up.tile_column(j, (k, n))
        ):
            smalt.mma(gate, a, b)
            smalt.mma(up, a, c)
        out.tile((i, j), (m, n))[:] = smalt.silu(gate.value()) * up.value()
