#pragma once

// What the tensor cores' products check alike.

#include "lang/trace.h"

namespace smalt::lang {

struct Side {
  ir::ValueId value;
  ir::Type type;
  std::string description;
};

/// A tile, or the view of shared memory that `operation` needs.
Side side_of(Trace& trace, const Factor& factor, std::string_view operation);
void check_dtypes(const Trace& trace, DType sum, const Side& a, const Side& b);

}  // namespace smalt::lang
