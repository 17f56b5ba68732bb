#pragma once

#include <smalt/blackwell.h>

#include "lang/trace.h"
#include "layout/tensor_memory.h"

namespace smalt::lang {

/// Rejects `what` on a target without tensor memory.
Trace& trace_for_tcgen05(SourceLocation where, std::string_view what, std::string fix);

layout::TensorLayout layout_of(const TensorMemory& memory);
/// Rejects anything but one matrix with these contents. `what` names it.
void require_matrix(const Trace& trace, const TensorMemory& memory, std::string_view what,
                    Contents contents = Contents::matrix);

/// A chunk holds 4 scales for each of 128 rows, in 4 columns.
inline constexpr int kScalesInChunk = 4;
inline constexpr int kChunkColumns = 4;
/// The groups of rows that each chunk of scales has side by side.
int64_t scale_groups(const TensorMemory& scales);

}  // namespace smalt::lang
