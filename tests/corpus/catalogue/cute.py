"""CuTe and CUTLASS, which choose the layouts, descriptors, slices and masks."""

import re
from collections.abc import Sequence

from case import Buffer, Case, Descriptor, product, reference

from catalogue.plain_cuda import CUDA, cuda_case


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


CASES = [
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
]
