"""Triton's kernels that use no tensor core."""

from collections.abc import Sequence

import triton_kernels as kernels
from case import Buffer, Case, Descriptor, reference
from triton import cdiv


def shift_case(name: str, dtype: str, shape: Sequence[int], box: Sequence[int], by: int) -> Case:
    args = dict(
        x=Descriptor(Buffer(dtype, shape), box),
        y=Descriptor(Buffer(dtype, shape, "output"), box),
        by=by,
        RANK=len(shape),
    )
    grid = [cdiv(extent, step) + 1 for extent, step in zip(shape, box, strict=True)][:-3:-1]
    return Case(name, 90, kernels.shift, grid, args, reference("shift", "i32", by=by), f"tensor.{len(shape)}d")


CASES = [
    Case(
        "sm80_axpy_masked",
        80,
        kernels.axpy,
        (3,),
        dict(x=Buffer("f32", (2512,)), y=Buffer("f32", (2512,), "input output"), alpha=0.75, n=2512, BLOCK=1024),
        reference("axpy", "f32", alpha=0.75),
        "ld.global.v4 st.global.v4 fma",
    ),
    Case(
        "sm80_softmax",
        80,
        kernels.softmax,
        (4,),
        dict(x=Buffer("f32", (7, 333)), y=Buffer("f32", (7, 333), "output"), rows=7, cols=333, ROWS=2, COLS=512),
        reference("softmax", "f32"),
        "ex2.approx shfl.sync bar.sync",
    ),
    Case(
        "sm80_layer_norm",
        80,
        kernels.layer_norm,
        (5,),
        dict(
            x=Buffer("f16", (5, 784)),
            gain=Buffer("f32", (784,)),
            bias=Buffer("f32", (784,)),
            y=Buffer("f16", (5, 784), "output"),
            cols=784,
            eps=0.125,
            COLS=1024,
        ),
        reference("layer_norm", "f16", eps=0.125),
        "rsqrt.approx shfl.sync ld.global.v4",
    ),
    Case(
        "sm80_atomics",
        80,
        kernels.bin_stats,
        (4,),
        dict(
            key=Buffer("i32", (1000,)),
            x=Buffer("f32", (1000,)),
            total=Buffer("f32", (32,), "input output"),
            count=Buffer("i32", (32,), "input output"),
            peak=Buffer("i32", (32,), "input output"),
            n=1000,
            BINS=32,
            BLOCK=256,
        ),
        reference("bin_stats", "f32"),
        r"atom\S*add.f32 atom\S*add.u32 atom\S*max.s32",
    ),
    shift_case("sm90_tma_1d", "f32", (200,), (128,), 2),
    shift_case("sm90_tma_2d_no_swizzle", "f16", (40, 40), (32, 8), -1),
    shift_case("sm90_tma_2d_sw32", "f16", (40, 56), (16, 16), 2),
    shift_case("sm90_tma_2d_sw64", "bf16", (20, 72), (16, 32), -2),
    shift_case("sm90_tma_2d_sw128", "f32", (20, 100), (16, 64), -3),
    shift_case("sm90_tma_3d", "f16", (3, 10, 80), (4, 8, 32), 2),
    shift_case("sm90_tma_4d", "i32", (3, 2, 10, 40), (4, 2, 8, 16), -1),
    shift_case("sm90_tma_5d", "f16", (2, 3, 2, 10, 40), (2, 4, 2, 8, 16), -1),
    *(
        Case(
            f"sm{arch}_transpose_{dtype}",
            arch,
            kernels.transpose,
            (2, 3),
            dict(x=Buffer(dtype, (48, 80)), y=Buffer(dtype, (80, 48), "output"), rows=48, cols=80, B=32),
            reference("transpose", "i32"),
            "shared",
        )
        for arch, dtype in ((80, "i8"), (90, "f16"))
    ),
    Case(
        "sm80_row_statistics",
        80,
        kernels.row_statistics,
        (3,),
        dict(
            x=Buffer("i32", (3, 128)),
            sums=Buffer("i32", (3, 128), "output"),
            ordered=Buffer("i32", (3, 128), "output"),
            largest=Buffer("i32", (3,), "output"),
            counts=Buffer("i32", (3, 32), "output"),
            COLS=128,
            BINS=32,
        ),
        reference("row_statistics", "i32", bins=32),
        "shfl.sync.up __assertfail",
        dict(debug=True, sanitize_overflow=False),
    ),
    *(
        Case(
            f"sm80_functions_{dtype}",
            80,
            kernels.functions,
            (1,),
            dict(x=Buffer(dtype, (128,)), y=Buffer(dtype, (14, 128), "output"), N=128),
            reference("functions", dtype),
            "fma",
        )
        for dtype in ("f32", "f64")
    ),
    Case(
        "sm90_casts",
        90,
        kernels.casts,
        (1,),
        dict(x=Buffer("f32", (256,)), y=Buffer("f32", (8, 256), "output"), N=256),
        reference("casts", "i32"),
        "e4m3x2.f32 f16x2.e5m2x2 cvt.rzi",
    ),
    Case(
        "sm100_move_rows",
        100,
        kernels.move_rows,
        (2, 2),
        dict(
            x=Descriptor(Buffer("f16", (50, 200)), (1, 128)),
            picks=Buffer("i32", (64,)),
            y=Descriptor(Buffer("f16", (64, 200), "output"), (1, 128)),
            ROWS=32,
        ),
        reference("move_rows", "i32"),
        "gather4 scatter4",
    ),
    Case(
        "sm100_softmax",
        100,
        kernels.softmax,
        (4,),
        dict(x=Buffer("f32", (7, 333)), y=Buffer("f32", (7, 333), "output"), rows=7, cols=333, ROWS=2, COLS=512),
        reference("softmax", "f32"),
        "redux.sync.max.f32",
    ),
]
