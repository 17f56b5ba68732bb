// Prints the PTX of an example, for comparison with the same kernel in Python.

#include <iostream>

#include "../../examples/hopper_matmul.h"
#include "../../examples/matmul_gelu.h"

int main(int argc, char** argv) {
  using namespace smalt;
  if (argc != 2) return 2;
  const std::string name = argv[1];
  const ArgumentType rows = ArgumentType::row_major(bf16);
  const CompiledKernel kernel =
      name == "matmul_gelu"
          ? Kernel(matmul_gelu, {.name = name})
                .compile({rows, rows, ArgumentType::row_major(bf16, 1), rows}, Target::sm_90a)
          : Kernel(hopper_matmul, {.name = name, .cluster_blocks = 2})
                .compile({rows, ArgumentType::column_major(bf16), rows}, Target::sm_90a);
  std::cout << kernel.ptx();
}
