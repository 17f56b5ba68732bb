#include <algorithm>

#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// Finds what two blocks share when their tiles differ only along `axis`.
class Sharing {
 public:
  Sharing(Function& function, int axis) : function_(function), axis_(axis), differs_(function.values.size()) {
    do {
      has_spread_ = false;
      spread(function.body, false);
    } while (has_spread_);
    collect(function.body);
  }

  const std::vector<Operation*>& fetches() const { return fetches_; }

  int64_t bytes() const {
    int64_t bytes = 0;
    for (const Operation* fetch : fetches_) bytes += function_[fetch->result].shared->bytes();
    return bytes;
  }

 private:
  bool has_differing_operand(const Operation& operation) const {
    return std::ranges::any_of(operation.operands, [&](ValueId operand) { return differs_[operand]; });
  }

  void spread(const Region& region, bool control_differs) {
    for (const Operation& operation : region) {
      const bool differs = control_differs || has_differing_operand(operation) ||
                           (operation.op == Op::tile_index && operation.number() == axis_);
      const ValueId changed = operation.op == Op::write ? operation.operands[0] : operation.result;
      if (differs && changed != kNoValue && !differs_[changed]) has_spread_ = differs_[changed] = true;
      spread(operation.body, differs);
    }
  }

  void collect(Region& region) {
    for (Operation& operation : region) {
      collect(operation.body);
      // Handing back a stage that ordinary loads have read would take a fence at cluster scope on every step.
      if (operation.op != Op::pipeline || contains(operation.body, Op::load_shared)) continue;
      for (Operation& fetch : operation.body) {
        if (fetch.op == Op::fetch && !differs_[fetch.result]) fetches_.push_back(&fetch);
      }
    }
  }

  Function& function_;
  int axis_;
  std::vector<bool> differs_;
  bool has_spread_ = false;
  std::vector<Operation*> fetches_;
};

}  // namespace

void plan_cluster(Function& function) {
  if (!function.launch.grid || function.launch.grid->cluster_blocks == 1) return;
  TileGrid& grid = *function.launch.grid;
  std::vector<Operation*> shared;
  int64_t most = 0;
  for (int axis = 0; axis < std::ssize(grid.tile) && contains(function.body, Op::tiles); ++axis) {
    const Sharing sharing(function, axis);
    if (sharing.bytes() <= most) continue;
    most = sharing.bytes();
    shared = sharing.fetches();
    grid.cluster_axis = axis;
  }
  if (shared.empty()) grid.cluster_blocks = 1;
  for (Operation* fetch : shared) fetch->op = Op::fetch_multicast;
}

}  // namespace smalt::passes
