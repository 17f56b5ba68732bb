#include "passes/analysis.h"
#include "passes/passes.h"
#include "support/diagnostics.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// What the operation does that one thread of the loader cannot repeat, if anything.
std::string obstacle(const Function& function, const Operation& operation) {
  if (operation.result != kNoValue && function[operation.result].type.is_tile()) return "a tile in registers";
  if (operation.op == Op::warp_index || operation.op == Op::barrier_test)
    return fmt::format("{}()", info(operation.op).name);
  const std::optional<int> memory = accessed_memory(function, operation);
  if (memory && (*memory == kShared || function.launch.uses[*memory].is_stored))
    return "memory that the kernel changes";
  return {};
}

}  // namespace

void check_fetches(Function& function) {
  if (!contains(function.body, Op::acquire)) return;
  const auto needed =
      needed_by(function, [](const Operation& operation) { return operation.op == Op::acquire; });
  walk(function.body, [&](const Operation& operation) {
    if (operation.op == Op::sync_cluster) {
      fail(ErrorCode::misplaced_operation, operation.where,
           "sync_cluster() would wait for the pipeline's loader, which runs ahead",
           "synchronise the blocks with Barriers and arrive_in()");
    }
    if (!needed.contains(&operation)) return;
    if (const std::string what = obstacle(function, operation); !what.empty()) {
      fail(ErrorCode::misplaced_operation, operation.where,
           fmt::format("a pipeline fetches ahead of time, but which tiles it fetches depends on {}", what),
           "work that out from scalars: arguments, loop indices, and elements of input tensors; or use "
           "load()");
    }
  });
  for (size_t argument = 0; argument < function.launch.uses.size(); ++argument) {
    if (const TensorUse& use = function.launch.uses[argument]; use.is_fetched && use.is_stored) {
      fail(ErrorCode::overlapping_tensors, use.where,
           fmt::format("{} is stored to while a pipeline loads it ahead of time",
                       function.argument_names[argument]),
           "store to another tensor");
    }
  }
}

}  // namespace smalt::passes
