"""How a case of the corpus is described."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

# Bounds on the relative Frobenius error and on max|error| / max|reference|, by what rounds.
TOLERANCE = {
    "i32": {"frobenius": 0, "max": 0},
    "f64": {"frobenius": 1e-14, "max": 2e-14},
    "f32": {"frobenius": 1e-5, "max": 2e-5},
    "f16": {"frobenius": 5e-4, "max": 1e-3},
    "bf16": {"frobenius": 4e-3, "max": 8e-3},
    "sums of f16": {"frobenius": 2e-3, "max": 4e-3},  # each of up to 16 partial sums is rounded to f16
    "tf32": {"frobenius": 2e-3, "max": 4e-3},  # both factors are cut, not rounded, to 11 digits
    "short": {"frobenius": 2e-3, "max": 5e-3},  # the tensor core drops bits, as fp8 wgmma does when it adds
}


@dataclass
class Buffer:
    dtype: str
    shape: Sequence[int]
    role: str = "input"  # or "output", "input output", "zeros", or "" for scratch memory


@dataclass
class Descriptor:
    """A host-side TensorDescriptor over a buffer, or over `shape` elements of it with the same row pitch."""

    buffer: Buffer
    block: Sequence[int]
    shape: Sequence[int] | None = None
    swizzle: int = 0  # for a CUDA kernel; Triton chooses its own
    struct_size: int = 0  # for a CUDA kernel that takes the map as the start of a struct of this size


@dataclass
class Case:
    name: str
    arch: int
    kernel: Any  # a Triton function, or a .cu file whose one kernel is named after it
    grid: Sequence[int]
    args: Json  # in the kernel's order; a buffer takes the name of its argument
    expect: Json
    contains: str  # regular expressions, space separated, that the PTX must match
    options: Json = field(default_factory=dict)


def reference(name: str, precision: str, **args: Any) -> Json:
    return {"reference": name, "args": args, "tolerance": TOLERANCE[precision]}


def product(precision: str, *, trans_b: bool = False, accumulate: bool = False) -> Json:
    return reference("matmul", precision, trans_a=False, trans_b=trans_b, accumulate=accumulate)
