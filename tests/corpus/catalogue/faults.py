"""Kernels with a planted fault, and their correct twins."""

from case import Buffer, Case, Json, reference

from catalogue.plain_cuda import CUDA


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
