#include <algorithm>

#include "passes/passes.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"
#include "support/target_limits.h"

namespace smalt::passes {

using namespace ir;

std::string shared_memory_users(const Function& function) {
  std::string text;
  for (const SharedBuffer& buffer : function.shared_buffers) {
    text += fmt::format("{}{} for {} at {}", text.empty() ? "" : ", ", buffer.bytes, buffer.purpose,
                        to_string(buffer.where));
  }
  return text;
}

void allocate_shared(Function& function) {
  std::vector<SharedBuffer*> order;
  order.reserve(function.shared_buffers.size());
  for (SharedBuffer& buffer : function.shared_buffers) order.push_back(&buffer);
  std::ranges::stable_sort(order, std::greater(), &SharedBuffer::alignment);  // Leaves the fewest gaps.

  int64_t end = 0;
  for (SharedBuffer* buffer : order) {
    buffer->offset = round_up(end, buffer->alignment);
    end = buffer->offset + buffer->bytes;
  }
  if (const int limit = limits_of(function.target).shared_bytes; end > limit) {
    fail(ErrorCode::shared_memory_exceeded, std::ranges::max(order, {}, &SharedBuffer::bytes)->where,
         fmt::format("the kernel needs {} bytes of shared memory ({}), but {} has {}", end,
                     shared_memory_users(function), name_of(function.target), limit),
         "make the tiles smaller");
  }
  function.launch.shared_bytes = static_cast<int>(end);
}

}  // namespace smalt::passes
