#include "emulator/machine/warpgroup.h"

#include <fmt/core.h>

#include <algorithm>

#include "emulator/limits.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

uint32_t position_of(const Warp& warp) { return warp.index % kWarpsPerWarpgroup; }

Fault divergence(const Warp& warp, uint32_t pc) {
  return warp.fault(FaultKind::illegal, kAllLanes,
                    fmt::format("parts from the other warps of its warpgroup, which must all run {}",
                                warp.code.describe(pc)),
                    "make the condition around it the same for all four warps");
}

bool set_one_budget(const Instruction& one, const Instruction& other) {
  return one.opcode.starts_with("setmaxnreg") && one.opcode == other.opcode &&
         one.demands[0].slot == other.demands[0].slot;
}

}  // namespace

std::string Warpgroup::describe() const {
  return fmt::format("its warpgroup, whose warps have issued {}, {}, {} and {} products", issue_counts_[0],
                     issue_counts_[1], issue_counts_[2], issue_counts_[3]);
}

void Warpgroup::start() {
  agent = {};
  waits.clear();
  products_.clear();
  instructions_.clear();
  issue_counts_ = {};
  instruction_counts_ = {};
  finished_ = agreed_ = exited_ = 0;
}

void Warpgroup::join(Warp& warp, LaneMask lanes) {
  warp.require_whole(lanes);
  if (warp.index - position_of(warp) + kWarpsPerWarpgroup > volume(warp.launch.shape.block) / kWarpSize) {
    warp.fail(FaultKind::illegal, lanes,
              "runs a warpgroup's instruction, but its warpgroup has fewer than 128 threads");
  }
  const uint64_t step = instruction_counts_[position_of(warp)]++ - agreed_;
  if (step == instructions_.size()) {
    if (exited_ != 0 || step > limits::kInFlight) throw divergence(warp, warp.pc);
    instructions_.push_back(warp.pc);
  }
  if (const uint32_t pc = instructions_[step]; pc != warp.pc) {
    if (!set_one_budget(warp.code.instructions[pc], warp.instruction())) throw divergence(warp, pc);
    if (warp.is_checked) warp.launch.bend(Bend::budget_changed_apart, [&] { return divergence(warp, pc); });
  }
  if (*std::min_element(instruction_counts_.begin(), instruction_counts_.end()) > agreed_) {
    instructions_.pop_front();
    ++agreed_;
  }
}

void Warpgroup::leave(const Warp& warp) {
  const uint64_t step = instruction_counts_[position_of(warp)] - agreed_;
  if (step < instructions_.size()) throw divergence(warp, instructions_[step]);
  ++exited_;
}

uint32_t Warpgroup::issued_by(const Warp& warp) const { return issue_counts_[position_of(warp)]; }

std::unique_ptr<Product>& Warpgroup::next_product(const Warp& warp) {
  // A product may finish at any time, so a kernel that never waits need not fill the host's memory.
  constexpr size_t kMaxUnfinished = 1024;
  if (products_.size() > kMaxUnfinished) finish(finished_ + 1);
  const size_t position = issued_by(warp) - finished_;
  if (position == products_.size()) products_.emplace_back();
  return products_[position];
}

void Warpgroup::issue(const Warp& warp) {
  Product& product = *products_[issue_counts_[position_of(warp)]++ - finished_];
  product.issued |= 1 << position_of(warp);
  if (product.issued == kAllWarps) ++generation;
}

bool Warpgroup::finish(uint32_t number) {
  if (*std::min_element(issue_counts_.begin(), issue_counts_.end()) < number) return false;
  for (; finished_ < number; ++finished_) {
    products_.front()->compute(kAllWarps & ~products_.front()->computed);
    products_.pop_front();
  }
  return true;
}

void Warpgroup::compute_early(const Warp& warp) {
  for (const std::unique_ptr<Product>& product : products_) {
    const uint32_t warps =
        product != nullptr ? 1 << position_of(warp) & product->issued & ~product->computed : 0;
    if (warps == 0) continue;
    product->compute(warps);
    product->computed |= warps;
  }
}

}  // namespace smalt::emulator
