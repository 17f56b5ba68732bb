#pragma once

#include <smalt/kernel.h>

#include "ir/ir.h"
#include "runtime/argument_pack.h"

namespace smalt::runtime {

/// The arguments of one call, against the launch plan of the kernel compiled for them.
class Call {
 public:
  Call(const ir::Function& function, const std::vector<Argument>& arguments)
      : function_(function), arguments_(arguments) {}

  /// Checks what a signature leaves open: extents, and how the tensors lie in memory.
  void check() const;

  /// How many blocks would each get one turn of the `tiles` loop, or without one, as many as were `asked`
  /// for. With 0 there is nothing to launch.
  int64_t block_count(int64_t asked) const;

  ArgumentPack pack(Backend& backend) const;

 private:
  const Tensor& tensor(int argument) const {
    return *std::get<const Tensor*>(arguments_[argument].content());
  }
  const std::string& name(int argument) const { return function_.argument_names[argument]; }
  std::string describe(int argument) const;
  int64_t extent(const ir::TiledAxis& axis) const { return tensor(axis.argument).shape()[axis.axis]; }

  void check_extents(const ir::SameExtent& requirement) const;
  void check_tensor(int argument) const;
  TensorMap tensor_map(Backend& backend, const ir::Parameter& parameter) const;

  const ir::Function& function_;
  const std::vector<Argument>& arguments_;
};

}  // namespace smalt::runtime
