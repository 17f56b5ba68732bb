"""Triton's Hopper kernels, as the peers of Smalt's: bf16, TMA, and the same tiles."""

from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.tools.tensor_descriptor import TensorDescriptor

from smalt.bench.triton_attention import kernel as attention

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
    """Compiles from source, for two warpgroups of 64 x 256, B stored as N x K. With `specialize`, a third loads."""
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


def launch_matmul(a: Any, b: Any, c: Any) -> None:
    """On PyTorch's tensors, with `b` as N x K. Like Smalt's launch, it describes them anew on each call."""
    (m, n), k = c.shape, a.shape[1]
    maps = [TensorDescriptor.from_tensor(*each) for each in [(a, [128, 64]), (b, [256, 64]), (c, [128, 256])]]
    matmul[triton.cdiv(m, 128), triton.cdiv(n, 256)](*maps, c, n, k, False, num_warps=8, num_stages=3)


def compile_attention() -> Any:
    """Compiles from source, for head size 128, with no masks: it does less than Smalt's."""
    constants = {"M": 128, "N": 128, "CAUSAL": 0}
    signature = dict.fromkeys(("q", "k", "v", "out"), "tensordesc<bf16[128, 128]>") | {"length": "i32", "scale": "fp32"}
    source = ASTSource(attention, signature | dict.fromkeys(constants, "constexpr"), constants)
    triton.knobs.compilation.always_compile = True
    options = {"num_warps": 8, "num_stages": 2}
    return triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options)
