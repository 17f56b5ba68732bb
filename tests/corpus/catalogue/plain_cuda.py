"""CUDA C++ that needs only the toolkit's headers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from case import Buffer, Case, Json, reference

CUDA = Path(__file__).resolve().parent.parent / "cuda"


def cuda_case(
    name: str,
    arch: int,
    source: str,
    blocks: int,
    threads: int,
    args: Json,
    expect: Json,
    contains: str,
    *macros: str,
    **options: Any,
) -> Case:
    options |= dict(block=(threads,), flags=[f"-D{macro}" for macro in macros])
    return Case(name, arch, CUDA / f"{source}.cu", (blocks,), args, expect, contains, options)


def rows_case(
    name: str,
    arch: int,
    source: str,
    shape: Sequence[int],
    result: str,
    contains: str,
    *macros: str,
    threads: int = 128,
    **options: Any,
) -> Case:
    """A block for each row of x."""
    args = dict(x=Buffer("f32", shape), y=Buffer("f32", shape[:1] if result == "row_sum" else shape, "output"))
    return cuda_case(
        name, arch, source, shape[0], threads, args, reference(result, "f32"), contains, *macros, **options
    )


CASES = [
    cuda_case(
        "sm100_narrow_casts",
        100,
        "narrow_casts",
        4,
        128,
        dict(x=Buffer("f32", (1024,)), y=Buffer("f32", (5, 1024), "output")),
        reference("narrow_casts", "i32"),
        "e2m1x2 e2m3x2 e3m2x2 ue8m0x2",
    ),
    cuda_case(
        "sm80_wmma",
        80,
        "wmma_product",
        1,
        32,
        dict(a=Buffer("f16", (32, 32)), b=Buffer("f16", (32, 32)), c=Buffer("f32", (4, 32, 32), "output")),
        reference("repeated_product", "f32", count=4),
        r"wmma.mma\S*m32n8k16 wmma.mma\S*tf32",
    ),
    cuda_case(
        "sm90_intrinsics",
        90,
        "intrinsics",
        1,
        32,
        dict(x=Buffer("i32", (32,)), y=Buffer("i32", (32, 32), "output")),
        reference("intrinsics", "i32"),
        "redux match vote shfl.sync.down dp4a cvt.rmi cvt.rna fma.rz .local",
    ),
    cuda_case(
        "sm90_paired_arithmetic",
        90,
        "paired_arithmetic",
        16,
        128,
        dict(x=Buffer("f32", (3, 4096)), y=Buffer("f32", (10, 4096), "output")),
        reference("paired_arithmetic", "i32"),
        " ".join(f"{name}.rn.{dtype}x2" for name in ("add", "sub", "mul", "fma") for dtype in ("f16", "bf16")),
    ),
    cuda_case(
        "sm90_atomic_kinds",
        90,
        "atomic_kinds",
        3,
        64,
        dict(x=Buffer("i32", (192,)), y=Buffer("i32", (12,), "output")),
        reference("atomic_kinds", "i32"),
        r"atom.shared atom\S*inc atom\S*f64 atom\S*u64 atom\S*bf16 membar.gl",
    ),
    rows_case(
        "sm80_chained_blocks", 80, "chained_blocks", (5, 128), "running_sum", "ld.acquire st.release nanosleep vprintf"
    ),
    rows_case(
        "sm80_barrier_copy",
        80,
        "barrier_copy",
        (2, 128),
        "reverse",
        "cp.async.mbarrier.arrive test_wait cp.async.ca cp.async.wait createpolicy",
    ),
    rows_case("sm90_ping_pong", 90, "ping_pong", (2, 512), "reverse", "bar.arrive bar.red bar.warp.sync", threads=256),
    rows_case(
        "sm90_cluster_ring",
        90,
        "cluster_ring",
        (4, 128),
        "reverse",
        "mapa st.async cp.async.bulk.shared::cluster.shared::cta cp.reduce.async.bulk griddepcontrol",
        cluster=(4, 1, 1),
    ),
]
