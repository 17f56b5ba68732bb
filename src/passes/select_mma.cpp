#include "ir/operand_rules.h"
#include "passes/passes.h"
#include "passes/wgmma_rules.h"
#include "support/diagnostics.h"

namespace smalt::passes {

using namespace ir;

void select_mma(Function& function) {
  if (function.accumulator_lanes ||
      !any_within(function.body, [](const Operation& operation) { return is_product(operation.op); }))
    return;
  const Origins origins(function);
  const auto left_obstacle = [&](const Operation& product) {
    return function[product.operands[1]].view
               ? operand_obstacle(function, origins.view(product.operands[1]), 1)
               : "";
  };
  for_each_role(function, [&](Region& region, const Warps& warps) {
    walk(region, [&](const Operation& product) {
      if (product.op != Op::mma_async) return;
      for (const std::string& obstacle :
           {product_obstacle(function, origins, product, warps), left_obstacle(product)}) {
        if (!obstacle.empty())
          fail(ErrorCode::invalid_layout, product.where, "wgmma cannot do this product: " + obstacle,
               "use mma(), which takes any operands");
      }
    });
    rewrite(function, region, Op::mma, [&](Builder& builder, Operation& product) {
      if (!product_obstacle(function, origins, product, warps).empty()) {
        product.op = Op::mma_sync;
      } else if (!left_obstacle(product).empty()) {
        const Type left = function[product.operands[1]].type;
        product.operands[1] = builder.value(Op::load, {left.dtype, left.shape}, {product.operands[1]});
      }
      builder.append(std::move(product));
    });
  });
}

}  // namespace smalt::passes
