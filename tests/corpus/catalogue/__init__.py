"""The cases of the corpus, and what the benchmarks make larger ones from."""

import triton_kernels as kernels

from catalogue import cute, faults, plain_cuda, triton_others, triton_products
from catalogue.triton_products import matmul_case

__all__ = ["CASES", "kernels", "matmul_case"]

CASES = [*triton_products.CASES, *triton_others.CASES, *plain_cuda.CASES, *cute.CASES, *faults.CASES]
