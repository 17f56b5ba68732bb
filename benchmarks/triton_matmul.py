"""Triton's Hopper matmul, as the peer of Smalt's: bf16, TMA, tiles of 128 x 256 x 64, B stored as N x K."""

from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

# What Triton's JIT would infer for c_pointer, n and k.
ALIGNED = {(index,): [["tt.divisibility", 16]] for index in (3, 4, 5)}


@triton.jit  # type: ignore[untyped-decorator]
def matmul(a, b, c, c_pointer, n, k, SPECIALIZE: tl.constexpr):  # type: ignore[no-untyped-def]
    row, column = tl.program_id(0) * 128, tl.program_id(1) * 256
    total = tl.zeros((128, 256), tl.float32)
    for step in tl.range(tl.cdiv(k, 64), warp_specialize=SPECIALIZE):
        total = tl.dot(a.load([row, step * 64]), b.load([column, step * 64]).T, total)
    if SPECIALIZE:  # Triton cannot specialise a kernel that stores through a descriptor on this target.
        offsets = (row + tl.arange(0, 128)[:, None]) * n + column + tl.arange(0, 256)[None, :]
        tl.store(c_pointer + offsets, total.to(tl.bfloat16))
    else:
        c.store([row, column], total.to(tl.bfloat16))


def compile_matmul(*, specialize: bool) -> Any:
    """Compiles from source, for two warpgroups of 64 x 256. With `specialize`, a third one loads."""
    signature = {
        "a": "tensordesc<bf16[128, 64]>",
        "b": "tensordesc<bf16[256, 64]>",
        "c": "tensordesc<bf16[128, 256]>",
        "c_pointer": "*bf16",
        "n": "i32",
        "k": "i32",
        "SPECIALIZE": "constexpr",
    }
    triton.knobs.compilation.always_compile = True
    return triton.compile(
        ASTSource(matmul, signature, {"SPECIALIZE": specialize}, ALIGNED),
        target=GPUTarget("cuda", 90, 32),
        options={"num_warps": 4 if specialize else 8, "num_stages": 3},
    )
