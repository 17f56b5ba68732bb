#include "passes/passes.h"

namespace smalt::passes {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(ir::Function&);
};

constexpr Pass kPasses[] = {
    {"forward_cells", forward_cells},
    {"simplify_indices", simplify_indices},
    {"mask_padding", mask_padding},
    {"remove_dead_code", remove_dead_code},
    {"sink_assignments", sink_assignments},
    {"remove_dead_code", remove_dead_code},
    {"order_expressions", order_expressions},
    {"check_fetches", check_fetches},
    {"select_tcgen05", select_tcgen05},
    {"plan_warps", plan_warps},
    {"select_mma", select_mma},
    {"infer_layouts", infer_layouts},
    {"plan_cluster", plan_cluster},
    {"lower_stores", lower_stores},
    {"lower_tiles", lower_tiles},
    {"lower_reductions", lower_reductions},
    {"remove_dead_code", remove_dead_code},
    {"lower_exchanges", lower_exchanges},
    {"lower_mma_sync", lower_mma_sync},
    {"lower_accumulators", lower_accumulators},
    {"place_releases", place_releases},
    {"plan_stages", plan_stages},  // After every other pass that takes shared memory.
    {"place_mma_waits", place_mma_waits},
    {"lower_turns", lower_turns},
    {"lower_rings", lower_rings},
    {"lower_wgmma", lower_wgmma},
    {"lower_tcgen05", lower_tcgen05},
    {"split_roles", split_roles},
    {"remove_dead_code", remove_dead_code},
    {"allocate_shared", allocate_shared},
};

}  // namespace

void lower(ir::Function& function) {
  ir::verify(function, "tracing");
  for (const Pass& pass : kPasses) {
    pass.run(function);
    ir::verify(function, pass.name);
  }
}

}  // namespace smalt::passes
