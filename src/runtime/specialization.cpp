#include "runtime/specialization.h"

#include <smalt/kernel.h>

#include "codegen/codegen.h"
#include "passes/passes.h"
#include "support/diagnostics.h"

namespace smalt {
namespace runtime {

Specialization::Specialization(ir::Function function) : traced(function), lowered(std::move(function)) {
  passes::lower(lowered);
  ptx = codegen::emit_ptx(lowered);
}

LaunchShape Specialization::shape() const {
  const ir::LaunchPlan& plan = lowered.launch;
  const Dim3 cluster{static_cast<uint32_t>(plan.cluster_blocks), 1, 1};
  return {cluster,
          {static_cast<uint32_t>(plan.threads), 1, 1},
          cluster,
          static_cast<uint32_t>(plan.shared_bytes),
          plan.overlaps_prior_kernel};
}

const Specialization::Resident& Specialization::load_on(Backend& backend) {
  const std::lock_guard lock(mutex_);
  const auto key = std::pair(backend.info().memory_space, backend.info().sm_count);
  if (const auto found = residents_.find(key); found != residents_.end()) return found->second;

  Resident resident{backend.load(ptx, lowered.name, lowered.name + ".ptx", shape().shared_bytes)};
  resident.blocks = backend.resident_blocks(*resident.kernel, shape());
  if (resident.blocks < lowered.launch.cluster_blocks) {
    fail(ErrorCode::device_failure, lowered.where,
         fmt::format(
             "{} cannot hold a cluster of {} blocks, each with {} threads and {} bytes of shared memory",
             backend.info().description, lowered.launch.cluster_blocks, lowered.launch.threads,
             lowered.launch.shared_bytes),
         "set `cluster_blocks` of tiles() to 1, or use a device with more SMs");
  }
  return residents_[key] = std::move(resident);
}

}  // namespace runtime

const std::string& CompiledKernel::name() const { return compiled_->traced.name; }
Target CompiledKernel::target() const { return compiled_->traced.target; }
bool CompiledKernel::stores_to(int argument) const {
  return compiled_->traced.launch.uses.at(argument).is_stored;
}
const std::string& CompiledKernel::ptx() const { return compiled_->ptx; }
std::string CompiledKernel::traced_ir() const { return to_string(compiled_->traced); }
std::string CompiledKernel::lowered_ir() const { return to_string(compiled_->lowered); }
const std::vector<std::string>& CompiledKernel::conversions() const { return compiled_->lowered.conversions; }
std::string CompiledKernel::jit_log(const Device& device) const {
  return compiled_->load_on(device.backend()).kernel->jit_log;
}

}  // namespace smalt
