#include "passes/analysis.h"
#include "passes/passes.h"
#include "support/diagnostics.h"

namespace smalt::passes {

using namespace ir;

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
    if (const std::string what = lone_thread_obstacle(function, operation); !what.empty()) {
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
