"""What is timed: each row's inputs, Smalt's call, its peers, and its float64 reference."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from .. import ops

Call = Callable[[], Any]


@dataclass
class Case:
    ours: Call
    peers: dict[str, Call]
    exact: Call
    operations: float
    traffic: list[Any]
    """The tensors, or numbers of bytes, that a call must read or write."""
    sample: Callable[[Any], Any] = lambda result: result
    """The part of a result that `exact` gives."""


@dataclass
class Maker:
    """Makes random normal inputs. A rehearsal shrinks each large extent, and keeps its alignment."""

    device: str
    is_rehearsal: bool

    def sizes(self, *extents: int) -> list[int]:
        return [64 + each % 16 if self.is_rehearsal and each > 128 else each for each in extents]

    def normal(self, *shape: int, dtype: Any = torch.bfloat16) -> Any:
        return torch.randn(shape, device=self.device).to(dtype)


def matmul(make: Maker, *sizes: int, dtype: Any = torch.bfloat16) -> Case:
    m, n, k = make.sizes(*sizes)
    a, b = make.normal(m, k, dtype=dtype), make.normal(n, k, dtype=dtype).T
    ours, peers = (lambda: ops.matmul(a, b)), {"cuBLAS": lambda: a @ b}
    if dtype == torch.int8:
        peers = {"cuBLAS": lambda: torch._int_mm(a, b)}
    elif dtype.itemsize == 1:
        rows, columns = torch.ones(m, 1, device=make.device), torch.ones(1, n, device=make.device)
        ours = functools.partial(ops.matmul, a, b, a_scale=rows, b_scale=columns)
        peers = {"cuBLAS": lambda: torch._scaled_mm(a, b, rows, columns, out_dtype=torch.bfloat16)}
    elif n % 8 or k % 8:

        def padded(x: Any, rows: int) -> Any:
            return functional.pad(x, (0, -k % 8, 0, rows)) if rows or k % 8 else x

        peers["padding, then cuBLAS"] = lambda: (padded(a, 0) @ padded(b.T, -n % 8).T)[:, :n]
    out_bytes = m * n * (4 if dtype in (torch.int8, torch.float32) else 2)
    return Case(
        ours, peers, lambda: a[-256:].double() @ b.double(), 2 * m * n * k, [a, b, out_bytes], lambda c: c[-256:]
    )


def quantized_matmul(make: Maker, m: int, bits: int) -> Case:
    n = k = 256 if make.is_rehearsal else 8192
    a, scales = make.normal(m, k), make.normal(k // 128, n)
    weights = torch.randint(-(2 ** (bits - 1)), 2 ** (bits - 1), (k, n), dtype=torch.int8)
    packed = ops.pack_weights(weights, bits).to(make.device)
    b = (weights.to(make.device) * scales.repeat_interleave(128, 0)).T.contiguous().T
    return Case(
        lambda: ops.quantized_matmul(a, packed, scales),
        {"bf16 cuBLAS": lambda: a @ b},
        lambda: a.double() @ b.double(),
        2 * m * n * k,
        [a, packed, scales, 2 * m * n],
    )


def grouped_matmul(make: Maker, groups: int, *sizes: int) -> Case:
    m, n, k = make.sizes(*sizes)
    a, b = make.normal(m, k), make.normal(groups, n, k).mT
    counts = torch.multinomial(torch.rand(groups), m, replacement=True).bincount(minlength=groups)
    on_host, on_device = counts.tolist(), counts.to(make.device)
    ends = on_device.cumsum(0).int()

    def loop() -> Any:
        out = a.new_empty(m, n)
        for rows, weights, into in zip(a.split(on_host), b, out.split(on_host), strict=True):
            torch.mm(rows, weights, out=into)
        return out

    return Case(
        lambda: ops.grouped_matmul(a, b, on_device),
        {"PyTorch's grouped matmul": lambda: torch._grouped_mm(a, b, ends), "a loop of cuBLAS": loop},
        lambda: torch.cat(
            [rows.double() @ weights.double() for rows, weights in zip(a.split(on_host), b, strict=True)]
        ),
        2 * m * n * k,
        [a, b, 2 * m * n],
    )


def _cudnn(q: Any, k: Any, v: Any, causal: bool = False) -> Any:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION if q.is_cuda else SDPBackend.MATH):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1])


def _attended(q: Any, k: Any, v: Any, causal: bool = False) -> Any:
    """For matrices, in float64."""
    scores = q.double() @ k.double().T / q.shape[-1] ** 0.5
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
    return scores.softmax(-1) @ v.double()


def attention(make: Maker, length: int, causal: bool, backward: bool = False) -> Case:
    shape = (1, 1, 128, 128) if make.is_rehearsal else (32768 // length, 16, length, 128)
    inputs = [make.normal(*shape).requires_grad_(backward) for _ in "qkv"]
    q, k, v = inputs
    operations = q.numel() * shape[2] * (2 if causal else 4)

    def ours() -> Any:
        return ops.attention(q, k, v, causal=causal)

    def exact() -> Any:
        return _attended(q[-1, -1], k[-1, -1], v[-1, -1], causal)

    def triton() -> Any:
        from .triton_attention import attend

        return attend(q, k, v, causal)

    if not backward:
        peers = {"cuDNN": lambda: _cudnn(q, k, v, causal)} | ({"Triton": triton} if q.is_cuda else {})
        return Case(ours, peers, exact, operations, [q] * 4, lambda out: out[-1, -1])

    gradient = make.normal(*shape)

    def backward_of(forward: Call, pull: Any) -> Call:
        result = functools.cache(forward)
        return lambda: torch.autograd.grad(result(), inputs, pull, retain_graph=True)

    def last_head(gradients: Any) -> Any:
        return torch.stack([each[-1, -1] for each in gradients])

    return Case(
        backward_of(ours, gradient),
        {"cuDNN": backward_of(lambda: _cudnn(q, k, v, causal), gradient)},
        lambda: last_head(backward_of(exact, gradient[-1, -1].double())()),
        2.5 * operations,
        [q] * 8,
        last_head,
    )


def decoding(make: Maker, batch: int, length: int, page: int = 0) -> Case:
    batch, length = (2, 256) if make.is_rehearsal else (batch, length)
    q = make.normal(batch, 32, 1, 128)
    k, v = (make.normal(batch, length, 8, 128).transpose(1, 2) for _ in "kv")  # As models keep them.
    ours = functools.partial(ops.attention, q, k, v)
    if page:
        order = torch.randperm(batch * length // page, device=make.device)
        caches = [each.transpose(1, 2).reshape(-1, page, 8, 128)[order] for each in (k, v)]
        lengths = torch.full((batch,), length, device=make.device)
        ours = functools.partial(ops.paged_attention, q, caches[0], caches[1], order.argsort().view(batch, -1), lengths)
    return Case(
        ours,
        {"cuDNN, unpaged" if page else "cuDNN": lambda: _cudnn(q, k, v)},
        lambda: _attended(q[-1, -1], k[-1, -1], v[-1, -1]),
        4 * q.numel() * length,
        [q, q, k, v],
        lambda out: out[-1, -1],
    )


def along_rows(make: Maker, name: str, length: int) -> Case:
    x = make.normal(2 if make.is_rehearsal else 2**27 // length, length)
    weights = [] if name == "softmax" else [make.normal(length)]

    def theirs(x: Any, *weights: Any) -> Any:
        return getattr(functional, name)(x, (length,), *weights, eps=1e-5) if weights else x.softmax(-1)

    return Case(
        lambda: getattr(ops, name)(x, *weights),
        {"PyTorch": lambda: theirs(x, *weights)},
        lambda: theirs(x[-64:].double(), *(each.double() for each in weights)),
        0,
        [x, x],
        lambda y: y[-64:],
    )


# (N, K) of the layers of Llama 3 8B and 70B.
LAYERS = [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336), (10240, 8192), (8192, 28672)]


def rows() -> Iterator[tuple[str, Callable[[Maker], Case]]]:
    """Each name starts with its family."""

    def row(name: str, function: Callable[..., Case], *sizes: Any, **options: Any) -> tuple[str, Any]:
        return name, lambda make: function(make, *sizes, **options)

    for m in (16, 256, 2048, 8192):
        for n, k in LAYERS:
            yield row(f"matmul {m}x{n}x{k}", matmul, m, n, k)
    for dtype in ("float16", "float8_e4m3fn", "int8", "float32"):
        yield row(f"dtypes {dtype} 4096x4096x4096", matmul, 4096, 4096, 4096, dtype=getattr(torch, dtype))
    for m, n, k in [(9477, 1152, 588), (4096, 50257, 768), (4096, 768, 50257)]:
        yield row(f"unaligned {m}x{n}x{k}", matmul, m, n, k)
    for m, bits in [(1, 4), (16, 4), (16, 8)]:
        yield row(f"quantized {bits} bits {m}x8192x8192", quantized_matmul, m, bits)
    for groups, m, n, k in [(16, 8192, 8192, 5120), (128, 4096, 1536, 2048)]:
        yield row(f"grouped {groups} groups {m}x{n}x{k}", grouped_matmul, groups, m, n, k)
    for causal, word in [(False, ""), (True, " causal")]:
        for length in (2048, 4096, 8192, 16384):
            yield row(f"attention {length}{word}", attention, length, causal)
        yield row(f"backward 4096{word}", attention, 4096, causal, backward=True)
    for batch, length, page in [(1, 65536, 0), (32, 8192, 0), (32, 8192, 16), (32, 8192, 256)]:
        yield row(
            f"decoding {batch}x{length}" + (f" in pages of {page}" if page else ""), decoding, batch, length, page
        )
    for name in ("softmax", "rms_norm", "layer_norm"):
        for length in (1024, 8192, 65536, 262144):
            yield row(f"rows {name} {length}", along_rows, name, length)
