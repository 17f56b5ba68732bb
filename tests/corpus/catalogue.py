"""The cases of the corpus."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import triton_kernels as kernels
from case import Buffer, Case, Descriptor, Json, reference
from triton import cdiv

CUDA = Path(__file__).resolve().parent / "cuda"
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


def product(precision: str, *, trans_b: bool = False, accumulate: bool = False) -> Json:
    return reference("matmul", precision, trans_a=False, trans_b=trans_b, accumulate=accumulate)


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


def shift_case(name: str, dtype: str, shape: Sequence[int], box: Sequence[int], by: int) -> Case:
    args = dict(
        x=Descriptor(Buffer(dtype, shape), box),
        y=Descriptor(Buffer(dtype, shape, "output"), box),
        by=by,
        RANK=len(shape),
    )
    grid = [cdiv(extent, step) + 1 for extent, step in zip(shape, box, strict=True)][:-3:-1]
    return Case(name, 90, kernels.shift, grid, args, reference("shift", "i32", by=by), f"tensor.{len(shape)}d")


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


def cute_product_case(
    name: str,
    arch: int,
    source: str,
    dtypes: str,
    size: Sequence[int],
    variants: int,
    contains: str,
    *macros: str,
    nibbles: bool = False,
) -> Case:
    """One block computes a @ b.T once for each variant that the source lists."""
    (m, n, k), (in_type, out_type) = size, dtypes.split()
    args = dict(a=Buffer(in_type, (m, k)), b=Buffer(in_type, (n, k)), c=Buffer(out_type, (variants, m, n), "output"))
    expect = reference("small_integer_products" if nibbles else "repeated_product", out_type, count=variants)
    threads, shared = (128, 2 * (m * k + n * k + m * n)) if source == "cute_wgmma" else (32, 0)
    return cuda_case(name, arch, source, 1, threads, args, expect, contains, *macros, shared_bytes=shared)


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


def tcgen05_case(group: str, contains: str, depth: int = 128, precision: str = "f32") -> Case:
    """The forms that cute_tcgen05.cu lists under one macro."""
    listing = (CUDA / "cute_tcgen05.cu").read_text().split(f"defined(FORMS_{group})")[1].split("#")[0]
    forms = re.findall(r"// (.*)", listing)
    left, right = Buffer("f32", (256, depth)), Buffer("f32", (128, depth))
    args = dict(
        a=left,
        b=right,
        d=Buffer("f32", (256, 128)),
        picks=Buffer("i32", left.shape),
        a_scales=left,
        b_scales=right,
        c=Buffer("f32", (len(forms), 256, 128), "output"),
    )
    expect = reference("tensor_core_forms", precision, forms=forms)
    return cuda_case(
        f"sm100_cute_{group.lower()}",
        100,
        "cute_tcgen05",
        2,
        128,
        args,
        expect,
        contains,
        f"FORMS_{group}",
        f"DEPTH={depth}",
        cluster=(2, 1, 1),
        shared_bytes=193 << 10,
    )


def cutlass_case(
    name: str,
    arch: int,
    tile: Sequence[int],
    cluster: Sequence[int],
    schedule: str,
    epilogue: str,
    contains: str,
    *,
    scaled: bool = False,
) -> Case:
    """`scaled` takes MXFP8 operands in place of f16 ones."""
    m, n, k = (512, 256, 640) if scaled else (500, 264, 328)
    macros = dict(
        ARCH=f"Sm{arch}",
        OPERATORS="OpClassBlockScaledTensorOp" if scaled else "OpClassTensorOp",
        ELEMENT="mx_float8_t<float_e4m3_t>" if scaled else "half_t",
        ALIGNMENT=16 if scaled else 8,
        SCHEDULE=schedule,
        EPILOGUE=epilogue,
    )
    for prefix, sizes in (("SIZE", (m, n, k)), ("TILE", tile), ("CLUSTER", cluster)):
        macros |= {f"{prefix}_{axis}": size for axis, size in zip("MNK", sizes, strict=False)}
    args = dict(a=Buffer("f16", (m, k)), b=Buffer("f16", (n, k)), c=Buffer("f16", (m, n), "output"))
    expect = product("f16", trans_b=True)
    if scaled:
        macros["SCALED"] = 1
        args |= dict(a=Buffer("e4m3", (m, k)), b=Buffer("e4m3", (n, k)))
        args |= {f"{name}_scale": Buffer("ue8m0", (rows // 128, k // 128, 512)) for name, rows in (("a", m), ("b", n))}
        expect = reference("matmul_scaled", "f16")
    flags = (f"{macro}={value}" for macro, value in macros.items())
    return cuda_case(name, arch, "cutlass_gemm", 0, 0, args, expect, contains, *flags)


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


def fault_and_twin(
    fault: str, arch: int, source: str, blocks: int, args: Json, result: str, contains: str
) -> list[Case]:
    path = CUDA / source
    return [
        Case(
            f"fault_{fault}",
            arch,
            path,
            (blocks,),
            args,
            {"fault": fault},
            contains,
            dict(block=(128,), flags=["-DFAULTY"]),
        ),
        Case(f"twin_{fault}", arch, path, (blocks,), args, reference(result, "f32"), contains, dict(block=(128,))),
    ]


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
    # More of Triton.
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
    # CuTe chooses the layouts, descriptors, slices and masks of these.
    cute_product_case(
        "sm90_cute_wgmma_n128",
        90,
        "cute_wgmma",
        "f16 f16",
        (64, 128, 128),
        8,
        r"m64n128k16 stmatrix\S*x1.m8n8 stmatrix\S*x2.trans stmatrix\S*x4.trans",
        "COLUMNS=128",
        "ELEMENT=half_t",
    ),
    cute_product_case(
        "sm90_cute_wgmma_n208",
        90,
        "cute_wgmma",
        "bf16 bf16",
        (64, 208, 128),
        2,
        "m64n208k16",
        "COLUMNS=208",
        "ELEMENT=bfloat16_t",
    ),
    cute_product_case(
        "sm90_cute_wgmma_n24",
        90,
        "cute_wgmma",
        "bf16 bf16",
        (64, 24, 128),
        2,
        "m64n24k16",
        "COLUMNS=24",
        "ELEMENT=bfloat16_t",
    ),
    cute_product_case(
        "sm80_cute_mma_f16",
        80,
        "cute_mma",
        "f16 f32",
        (16, 16, 32),
        4,
        r"m16n8k8 ldmatrix\S*x1.shared ldmatrix\S*x1.trans ldmatrix\S*x2.shared ldmatrix\S*x2.trans",
    ),
    cute_product_case(
        "sm80_cute_mma_integers",
        80,
        "cute_mma",
        "i8 i32",
        (16, 16, 64),
        6,
        "m8n8k16 m16n8k16.*u8.u8 m16n8k32.*s8.u8 m8n8k32 m16n8k64.*u4.u4 m16n8k64.*s4.u4",
        "INTEGERS",
        nibbles=True,
    ),
    cuda_case(
        "sm90_cute_multicast",
        90,
        "cute_multicast",
        4,
        256,
        dict(
            a=Descriptor(Buffer("f16", (128, 192)), (32, 64), swizzle=128, struct_size=256),
            b=Descriptor(Buffer("f16", (128, 192)), (32, 64), swizzle=128, struct_size=256),
            c=Buffer("f32", (128, 128), "output"),
        ),
        product("f32", trans_b=True),
        "multicast::cluster mapa prefetch.tensormap elect.sync setmaxnreg mbarrier_init \\.loc",
        cluster=(2, 2, 1),
        grid=(2, 2),
        shared_bytes=32768,
        lines=True,
    ),
    cuda_case(
        "sm80_cute_movmatrix",
        80,
        "cute_movmatrix",
        1,
        64,
        dict(x=Buffer("f16", (8, 8)), y=Buffer("f16", (8, 8), "input output")),
        reference("transpose", "f16"),
        "movmatrix noinc red.global createpolicy",
    ),
    # Whole kernels of CUTLASS.
    cutlass_case(
        "sm90_cutlass_ping_pong",
        90,
        (64, 128, 64),
        (2, 1),
        "KernelTmaWarpSpecializedPingpong",
        "TmaWarpSpecialized",
        "multicast setmaxnreg stmatrix",
    ),
    cutlass_case(
        "sm100_cutlass_pair",
        100,
        (128, 128, 64),
        (2, 2),
        "KernelTmaWarpSpecialized2SmSm100",
        "TmaWarpSpecialized2Sm",
        r"tensor\S*cta_group::2\S*multicast try_cancel",
    ),
    cutlass_case(
        "sm100_cutlass_mxfp8",
        100,
        (256, 256, 128),
        (2, 1),
        "KernelTmaWarpSpecialized2SmMxf8f6f4Sm100",
        "TmaWarpSpecialized2Sm",
        "mxf8f6f4 tcgen05.cp.cta_group::2",
        scaled=True,
    ),
    cuda_case(
        "sm90_cutlass_nibbles",
        90,
        "cutlass_nibbles",
        1,
        128,
        dict(x=Buffer("i8", (512,)), y=Buffer("f32", (2, 1024), "output")),
        reference("signed_nibbles", "i32"),
        "lop3 fma.rn.f16x2 bf16x2",
    ),
    # Blackwell.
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
    matmul_case("sm100_matmul_i8", 100, "i8 i8 i32", (112, 64, 96), (64, 64, 32), r"ldmatrix\S*m16n16", trans="a"),
    Case(
        "sm100_softmax",
        100,
        kernels.softmax,
        (4,),
        dict(x=Buffer("f32", (7, 333)), y=Buffer("f32", (7, 333), "output"), rows=7, cols=333, ROWS=2, COLS=512),
        reference("softmax", "f32"),
        "redux.sync.max.f32",
    ),
    cuda_case(
        "sm100_cute_byte_matrices",
        100,
        "cute_byte_matrices",
        1,
        32,
        dict(x=Buffer("i8", (16, 32)), y=Buffer("i8", (32, 16), "output")),
        reference("transpose", "i32"),
        r"stmatrix\S*m16n8",
    ),
    tcgen05_case("DENSE", "16x64b 16x128b 16x256b 16x32bx2 kind::i8"),
    tcgen05_case("HELD", "128x256b 128x128b"),
    tcgen05_case("HALF", "unpack::16b", precision="sums of f16"),
    tcgen05_case("PAIR", "warpx2::02_13 mma.sp.cta_group::2"),
    tcgen05_case("SPARSE", "mma.sp"),
    tcgen05_case("NIBBLES", r"mma.sp\S*mxf4", depth=256),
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
    # CUDA C++.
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
    *fault_and_twin(
        "race",
        80,
        "tree_sum.cu",
        2,
        dict(x=Buffer("f32", (2, 128)), y=Buffer("f32", (2,), "output")),
        "row_sum",
        "ld.shared st.shared",
    ),
    *fault_and_twin(
        "out_of_bounds",
        80,
        "reverse.cu",
        3,
        dict(x=Buffer("f32", (300,)), y=Buffer("f32", (300,), "output"), n=300),
        "reverse",
        "st.global",
    ),
    *fault_and_twin(
        "deadlock",
        90,
        "bulk_reverse.cu",
        2,
        dict(x=Buffer("f32", (2, 128)), y=Buffer("f32", (2, 128), "output")),
        "reverse",
        "expect_tx cp.async.bulk try_wait",
    ),
    *fault_and_twin(
        "uninitialized",
        80,
        "padded_sum.cu",
        2,
        dict(x=Buffer("f32", (2, 100)), y=Buffer("f32", (2,), "output"), cols=100),
        "row_sum",
        "ld.shared bar.sync",
    ),
]
