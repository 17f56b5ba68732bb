#pragma once

// Work whose sizes only the device knows.

#include "ops/common.h"

namespace smalt::ops {

/// Deals the tiles of one group after another to the blocks in turn. Every block walks all groups, once.
class Dealer {
 public:
  /// Calls `visit` on this block's tiles among the next `count`, which are numbered from 0.
  void deal(const Value& count, const std::function<void(const Value& tile)>& visit) {
    while_loop([&] { return next_ < count; },
               [&] {
                 visit(next_ + 0);
                 next_ += block_count();
               });
    next_ -= count;
  }

 private:
  Value next_ = block_index();
};

/// An element of a vector of integers, kept between two bounds.
inline Value load_between(const Ref& element, const Value& lowest, const Value& highest) {
  return cast(clamp(load(element), lowest, highest), i32);
}

inline void check_indices(std::string_view operation, std::string_view name, const Tensor& indices,
                          int rank = 1) {
  if (indices.rank() == rank && (indices.dtype() == i32 || indices.dtype() == i64)) return;
  reject(indices.rank() == rank ? ErrorCode::dtype_mismatch : ErrorCode::shape_mismatch, operation,
         fmt::format("a {} of i32 or i64 as {}", rank == 1 ? "vector" : "matrix", name), {{name, indices}},
         "pass one");
}

}  // namespace smalt::ops
