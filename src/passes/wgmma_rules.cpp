#include "passes/wgmma_rules.h"

#include "ir/operand_rules.h"
#include "layout/fragments.h"
#include "support/diagnostics.h"

namespace smalt::passes {

using namespace ir;

std::string product_obstacle(const Function& function, const Origins& origins, const Operation& product,
                             const Warps& warps) {
  const ValueId right = product.operands[2];
  const int64_t rows = function[product.operands[0]].type.shape[0];
  if (!function.limits().has_wgmma()) return "the target has no wgmma";
  if (!function[right].view) return "the right operand must be in shared memory";
  if (warps.first % kWarpsPerWarpgroup != 0 || warps.count % kWarpsPerWarpgroup != 0) {
    return fmt::format("it takes whole warpgroups, not {} warps from warp {}", warps.count, warps.first);
  }
  if (rows % (warps.count * layout::kRowsPerWarp) != 0) {
    return fmt::format("{} warps take a multiple of {} rows, not {}", warps.count,
                       warps.count * layout::kRowsPerWarp, rows);
  }
  return operand_obstacle(function, origins.view(right), 0);
}

}  // namespace smalt::passes
