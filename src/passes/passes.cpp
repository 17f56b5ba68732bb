#include "passes/passes.h"

namespace smalt::passes {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(ir::Function&);
};

constexpr Pass kPasses[] = {
    {"forward_cells", forward_cells},
    {"remove_dead_code", remove_dead_code},
    {"plan_warps", plan_warps},
    {"infer_layouts", infer_layouts},
    {"plan_cluster", plan_cluster},
    {"lower_tiles", lower_tiles},
    {"lower_stores", lower_stores},
    {"lower_conversions", lower_conversions},
    {"plan_stages", plan_stages},  // After every other pass that takes shared memory.
    {"place_mma_waits", place_mma_waits},
    {"lower_pipelines", lower_pipelines},
    {"lower_mma", lower_mma},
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
