"""Triton's matrix products and attention."""

from collections.abc import Sequence

import triton_kernels as kernels
from case import Buffer, Case, Descriptor, product, reference
from triton import cdiv

TMA = "cp.async.bulk.tensor.2d.shared::cluster.global cp.async.bulk.tensor.2d.global.shared::cta"


def matmul_case(
    name: str,
    arch: int,
    dtypes: str,
    size: Sequence[int],
    tile: Sequence[int],
    contains: str,
    *,
    tma: bool = True,
    trans: str = "",
    margin: bool = False,
    accumulate: bool = False,
    specialize: bool = False,
    precision: str = "",
    **options: int,
) -> Case:
    """`trans` names the operands stored transposed; `margin` adds a border to c that must survive."""
    (m, n, k), (bm, bn, bk), (a_type, b_type, c_type) = size, tile, dtypes.split()
    trans_a, trans_b = "a" in trans, "b" in trans
    a = Buffer(a_type, (k, m) if trans_a else (m, k))
    b = Buffer(b_type, (n, k) if trans_b else (k, n))
    c = Buffer(c_type, (m + 3, n + 16) if margin else (m, n), "input output" if margin or accumulate else "output")
    tiling = dict(BM=bm, BN=bn, BK=bk, TRANS_A=trans_a, TRANS_B=trans_b)
    if tma:
        args = dict(
            a=Descriptor(a, (bk, bm) if trans_a else (bm, bk)),
            b=Descriptor(b, (bn, bk) if trans_b else (bk, bn)),
            c=Descriptor(c, (bm, bn), (m, n)),
            k=k,
            **tiling,
            SPECIALIZE=specialize,
        )
    else:
        args = dict(a=a, b=b, c=c, m=m, n=n, k=k, ldc=c.shape[1], **tiling, ACCUMULATE=accumulate)
    expect = reference("matmul", precision or c_type, trans_a=trans_a, trans_b=trans_b, accumulate=accumulate)
    grid = (cdiv(m, bm), cdiv(n, bn))
    return Case(name, arch, kernels.matmul_tma if tma else kernels.matmul, grid, args, expect, contains, options)


def scaled_case(
    name: str, dtypes: str, size: Sequence[int], tile: Sequence[int], contains: str, *, tiled: bool = False
) -> Case:
    """`dtypes` are those of a, b and the scales. `tiled` scales come by TMA, in the order that tcgen05.cp wants."""
    (m, n, k), (bm, bn, bk), (a_type, b_type, scale_type) = size, tile, dtypes.split()
    run = 32 if scale_type == "ue8m0" else 16

    def operand(dtype: str, rows: int, block: int) -> Descriptor:
        per_byte = 2 if dtype == "e2m1x2" else 1
        return Descriptor(Buffer(dtype, (rows, k // per_byte)), (block, bk // per_byte))

    def scales(rows: int, block: int) -> Buffer | Descriptor:
        if not tiled:
            return Buffer(scale_type, (rows, k // run))
        return Descriptor(
            Buffer(scale_type, (rows // 128, k // run // 4, 2, 256)), (block // 128, bk // run // 4, 2, 256)
        )

    args = dict(
        a=operand(a_type, m, bm),
        a_scale=scales(m, bm),
        b=operand(b_type, n, bn),
        b_scale=scales(n, bn),
        c=Descriptor(Buffer("f32", (m, n), "output"), (bm, bn)),
        k=k,
        BK=bk,
        RUN=run,
        A=a_type[:4],
        B=b_type[:4],
        TILED=tiled,
    )
    return Case(
        name,
        100,
        kernels.matmul_scaled,
        (m // bm, n // bn),
        args,
        reference("matmul_scaled", "f32"),
        contains,
        dict(num_stages=2),
    )


def split_case(name: str, arch: int, dtype: str, contains: str, *, locked: bool = False) -> Case:
    args = dict(
        a=Buffer("f16", (32, 256)),
        b=Buffer("f16", (256, 32)),
        c=Buffer(dtype, (32, 32), "input output"),
        turn=Buffer("i32", (1,), "zeros"),
        n=32,
        k=256,
        B=32,
        LOCKED=locked,
    )
    precision = "sums of f16" if dtype == "f16" else dtype
    return Case(name, arch, kernels.matmul_split, (8,), args, product(precision, accumulate=True), contains)


def attention_case(
    name: str,
    arch: int,
    dtype: str,
    shape: Sequence[int],
    tile: Sequence[int],
    contains: str,
    *,
    causal: bool,
    **options: int,
) -> Case:
    (heads, length, d), (bq, bkv) = shape, tile
    scale = 0.25

    def rows(block: int, role: str = "input") -> Descriptor:
        return Descriptor(Buffer(dtype, shape, role), (block, d), (heads * length, d))

    args = dict(
        q=rows(bq),
        k=rows(bkv),
        v=rows(bkv),
        o=rows(bq, "output"),
        length=length,
        scale=scale,
        BQ=bq,
        BKV=bkv,
        D=d,
        CAUSAL=causal,
    )
    return Case(
        name,
        arch,
        kernels.attention,
        (length // bq, heads),
        args,
        reference("attention", dtype, scale=scale, causal=causal),
        contains,
        options,
    )


CASES = [
    matmul_case(
        "sm80_matmul_f16_ragged",
        80,
        "f16 f16 f32",
        (100, 112, 176),
        (64, 64, 32),
        r"mma.sync.aligned.m16n8k16 cp.async.cg ldmatrix\S*trans",
        tma=False,
        margin=True,
    ),
    matmul_case(
        "sm80_matmul_i8",
        80,
        "i8 i8 i32",
        (128, 128, 320),
        (64, 64, 64),
        r"mma.sync.aligned.m16n8k32\S*s8.s8 cp.async.cg ldmatrix",
        tma=False,
        trans="b",
    ),
    matmul_case(
        "sm90_matmul_cp_async",
        90,
        "bf16 bf16 f32",
        (128, 256, 320),
        (64, 128, 64),
        r"wgmma.mma_async\S*m64n128k16 cp.async.cg",
        tma=False,
    ),
    matmul_case(
        "sm90_matmul_sw128",
        90,
        "bf16 bf16 bf16",
        (256, 256, 320),
        (128, 128, 64),
        rf"wgmma.mma_async\S*bf16 stmatrix {TMA}",
        trans="b",
    ),
    matmul_case(
        "sm90_matmul_sw32_ragged",
        90,
        "f16 f16 f16",
        (100, 40, 88),
        (64, 16, 16),
        rf"wgmma.mma_async\S*m64n16k16 {TMA}",
        margin=True,
    ),
    matmul_case(
        "sm90_matmul_sw64_trans_a",
        90,
        "f16 f16 f32",
        (256, 64, 160),
        (128, 32, 32),
        rf"wgmma.mma_async[^;]*1,\s1; {TMA}",
        trans="a",
    ),
    matmul_case(
        "sm90_matmul_fp8",
        90,
        "e4m3 e4m3 f32",
        (128, 128, 320),
        (64, 64, 64),
        rf"wgmma.mma_async\S*e4m3.e4m3 {TMA}",
        trans="b",
        precision="short",
    ),
    attention_case(
        "sm90_attention_causal",
        90,
        "f16",
        (2, 256, 64),
        (64, 64),
        rf"wgmma.mma_async[^;]*\}},\s\{{ ex2.approx {TMA}",
        causal=True,
        num_stages=2,
    ),
    Case(
        "sm90_matmul_specialized",
        90,
        kernels.matmul_two_consumers,
        (2, 1),
        dict(
            a=Descriptor(Buffer("f16", (448, 256)), (64, 128)),
            b=Descriptor(Buffer("f16", (448, 128)), (64, 128)),
            c=Buffer("f32", (256, 128), "output"),
            n=128,
            k=448,
            BM=128,
            BN=128,
            BK=64,
        ),
        reference("matmul", "f32", trans_a=True, trans_b=False, accumulate=False),
        r"wgmma.mma_async[^;]*1,\s1; setmaxnreg cp.async.bulk.tensor",
    ),
    matmul_case(
        "sm80_matmul_tf32", 80, "f32 f32 f32", (64, 48, 80), (32, 32, 16), "m16n8k8.*tf32", tma=False, precision="tf32"
    ),
    matmul_case("sm80_matmul_f64", 80, "f64 f64 f64", (32, 32, 48), (32, 32, 16), r"mma\S*f64", tma=False),
    matmul_case(
        "sm86_matmul_odd",
        86,
        "bf16 bf16 bf16",
        (50, 37, 45),
        (32, 32, 16),
        r"mma\S*bf16 ld.global.b16",
        tma=False,
        trans="a",
    ),
    matmul_case(
        "sm89_matmul_fp8",
        89,
        "e4m3 e5m2 f32",
        (64, 32, 128),
        (32, 32, 64),
        "m16n8k32.*e4m3.e5m2",
        tma=False,
        trans="b",
        precision="short",
    ),
    matmul_case("sm120_matmul", 120, "f16 f16 f16", (64, 64, 96), (32, 32, 32), f"mma.sync {TMA}"),
    matmul_case(
        "sm90_matmul_tf32", 90, "f32 f32 f32", (64, 64, 96), (64, 32, 32), r"wgmma\S*tf32", trans="b", precision="tf32"
    ),
    matmul_case("sm90_matmul_i8", 90, "i8 i8 i32", (64, 64, 256), (64, 32, 64), r"wgmma\S*s8.s8", trans="b"),
    matmul_case(
        "sm90_matmul_e5m2", 90, "e5m2 e4m3 f32", (64, 32, 128), (64, 32, 64), r"wgmma\S*e5m2.e4m3", precision="short"
    ),
    matmul_case(
        "sm90_matmul_cluster",
        90,
        "f16 f16 f16",
        (256, 64, 128),
        (128, 64, 32),
        f"reqnctapercluster wgmma {TMA}",
        num_ctas=2,
    ),
    Case(
        "sm90_matmul_half",
        90,
        kernels.matmul_half,
        (1,),
        dict(
            a=Descriptor(Buffer("f16", (64, 256)), (64, 64)),
            b=Descriptor(Buffer("f16", (256, 64)), (64, 64)),
            c=Descriptor(Buffer("f16", (64, 64), "output"), (64, 64)),
            k=256,
            B=64,
        ),
        product("sums of f16"),
        r"wgmma\S*f16.f16.f16[^;]*\},\s\{",
    ),
    Case(
        "sm90_matmul_persistent",
        90,
        kernels.matmul_persistent,
        (2,),
        dict(
            a=Buffer("f16", (160, 112)),
            b=Buffer("f16", (80, 112)),
            c=Buffer("f16", (160, 80), "output"),
            m=160,
            n=80,
            k=112,
            BM=64,
            BN=32,
            BK=32,
        ),
        product("f16", trans_b=True),
        "tensormap.replace cp_fenceproxy",
    ),
    split_case("sm80_split_atomic_f16", 80, "f16", r"atom\S*acq_rel\S*f16x2"),
    split_case("sm90_split_atomic_vector", 90, "f32", r"atom\S*v[24].f32"),
    split_case("sm80_split_lock", 80, "f32", r"atom\S*cas atom\S*exch", locked=True),
    Case(
        "sm90_split_tma",
        90,
        kernels.matmul_split_tma,
        (4,),
        dict(
            a=Descriptor(Buffer("f16", (32, 128)), (32, 32)),
            b=Descriptor(Buffer("f16", (128, 32)), (32, 32)),
            c=Descriptor(Buffer("f32", (32, 32), "input output"), (32, 32)),
            B=32,
        ),
        product("f32", accumulate=True),
        "cp.reduce.async.bulk.tensor",
    ),
    matmul_case(
        "sm100_matmul_m128", 100, "bf16 bf16 f32", (256, 256, 320), (128, 128, 64), f"kind::f16 {TMA}", trans="b"
    ),
    matmul_case(
        "sm100_matmul_m64",
        100,
        "f16 f16 f32",
        (128, 128, 160),
        (64, 64, 32),
        r"tcgen05.ld\S*16x cp.async.cg",
        tma=False,
        accumulate=True,
    ),
    matmul_case(
        "sm100_matmul_tf32",
        100,
        "f32 f32 f32",
        (100, 40, 88),
        (64, 32, 32),
        "kind::tf32",
        trans="b",
        margin=True,
        precision="tf32",
    ),
    matmul_case("sm100_matmul_fp8", 100, "e4m3 e5m2 f32", (128, 64, 256), (128, 64, 64), "kind::f8f6f4", trans="a"),
    matmul_case(
        "sm100_matmul_specialized",
        100,
        "f16 f16 f16",
        (256, 128, 448),
        (128, 128, 64),
        "setmaxnreg brx.idx",
        specialize=True,
        num_warps=8,
    ),
    matmul_case(
        "sm100_matmul_cluster",
        100,
        "f16 f16 f16",
        (256, 256, 320),
        (256, 128, 64),
        "tcgen05.mma.cta_group::2",
        num_ctas=2,
    ),
    attention_case(
        "sm100_attention",
        100,
        "f16",
        (2, 256, 64),
        (128, 64),
        r"tcgen05.mma\S*\s\[[^]]*\],\s\[ tcgen05.st",
        causal=False,
        num_stages=2,
    ),
    scaled_case(
        "sm100_matmul_mxfp8", "e4m3 e4m3 ue8m0", (256, 256, 512), (128, 256, 128), "mxf8f6f4 tcgen05.cp", tiled=True
    ),
    scaled_case(
        "sm100_matmul_mxfp4", "e2m1x2 e2m1x2 ue8m0", (256, 128, 1024), (128, 128, 256), "kind::mxf4.block tcgen05.st"
    ),
    scaled_case(
        "sm100_matmul_nvfp4", "e2m1x2 e2m1x2 e4m3", (256, 128, 512), (128, 128, 256), "mxf4nvf4 tcgen05.cp", tiled=True
    ),
    matmul_case("sm100_matmul_i8", 100, "i8 i8 i32", (112, 64, 96), (64, 64, 32), r"ldmatrix\S*m16n16", trans="a"),
]
