#include "emulator/machine/occupancy.h"

#include <fmt/core.h>
#include <smalt/error.h>

#include <algorithm>

#include "emulator/limits.h"
#include "support/arithmetic.h"

namespace smalt::emulator {
namespace {

/// The card keeps this much of each block's shared memory for itself, at the lowest addresses.
constexpr uint64_t kReservedSharedBytes = 1024;
/// A matrix descriptor has 18 bits for an address.
constexpr uint64_t kSharedAddressLimit = 1 << 18;

Target target_of(const Code& code, Target chosen) {
  return code.architecture > limits_of(chosen).capability ? target_for(code.architecture).value_or(chosen)
                                                          : chosen;
}

[[noreturn]] void refuse(const Code& code, const std::string& message,
                         ErrorCode error = ErrorCode::invalid_launch) {
  throw Error(error, code.source_name, message);
}

void check_required(const Code& code, const char* directive, const Dim3& required, const Dim3& given) {
  if (required[0] == 0 || required == given) return;
  refuse(code, fmt::format("the kernel says .{} {}, {}, {}, but the launch has {}, {}, {}", directive,
                           required[0], required[1], required[2], given[0], given[1], given[2]));
}

}  // namespace

Card::Card(const Code& code, const EmulatorOptions& options)
    : TargetLimits(limits_of(target_of(code, options.target))), sm_count(options.sm_count) {
  // The blocks are those of cuda_occupancy.h, and the warps the most that ptxas accepts with `.minnctapersm`.
  if (capability != 86 && capability != 89 && capability != 120) return;
  resident_warps = 48;
  resident_blocks = capability == 86 ? 16 : 24;
}

SharedLayout lay_out_shared_memory(const Code& code, const LaunchShape& shape, const Card& card) {
  // A gap after each variable shows an overrun. Its size keeps every alignment up to the largest that
  // matters.
  constexpr uint64_t kGap = 1024;
  constexpr uint64_t kDynamicAlignment = 16;
  const uint64_t max_gaps = kSharedAddressLimit - kReservedSharedBytes - card.shared_bytes;
  SharedLayout layout;
  uint64_t packed = kReservedSharedBytes;
  uint64_t gaps = 0;
  uint64_t dynamic_alignment = kDynamicAlignment;
  for (const Variable& variable : code.shared_variables) {
    if (variable.is_dynamic) dynamic_alignment = std::max(dynamic_alignment, variable.alignment);
    if (!variable.is_dynamic) packed = round_up(packed, variable.alignment);
    layout.offsets.push_back(packed + gaps);
    packed += variable.size;
    if (!variable.is_dynamic && gaps + kGap <= max_gaps) gaps += kGap;
  }
  if (shape.shared_bytes > 0) packed = round_up(packed, dynamic_alignment);
  for (size_t index = 0; index < layout.offsets.size(); ++index) {
    if (code.shared_variables[index].is_dynamic) layout.offsets[index] = packed + gaps;
  }
  layout.used_bytes = packed - kReservedSharedBytes + shape.shared_bytes;
  layout.end = packed + gaps + shape.shared_bytes;
  if (layout.used_bytes > card.shared_bytes) {
    refuse(code,
           fmt::format("a block needs {} bytes of shared memory, {} of them dynamic, but the limit is {}",
                       layout.used_bytes, shape.shared_bytes, card.shared_bytes),
           ErrorCode::shared_memory_exceeded);
  }
  return layout;
}

int starting_registers(const Code& code, const Card& card) {
  constexpr int kGranule = 8;
  constexpr int kMost = 256;
  if (code.registers_per_thread != 0) return round_up(code.registers_per_thread, kGranule);
  if (!code.has_setmaxnreg || code.max_threads == 0) return 0;
  const uint64_t threads = round_up(std::min<uint64_t>(code.max_threads, card.threads), kWarpgroupSize);
  return std::min<int>(card.registers / (threads * code.min_blocks) / kGranule * kGranule, kMost);
}

void check_shape(const Code& code, const LaunchShape& shape, const Card& card) {
  if (const auto rule = broken_rule(shape, card)) refuse(code, *rule);
  check_required(code, "reqntid", code.required_block, shape.block);
  check_required(code, "reqnctapercluster", code.required_cluster, shape.cluster);
  if (code.max_threads != 0 && volume(shape.block) > code.max_threads) {
    refuse(code, fmt::format("the kernel allows {} threads a block, but the launch has {}", code.max_threads,
                             volume(shape.block)));
  }
  if (volume(shape.grid) / volume(shape.cluster) > limits::kClusters) {
    refuse(code,
           fmt::format("the grid has more than the {} clusters that the emulator runs", limits::kClusters),
           ErrorCode::limit_exceeded);
  }
}

uint32_t resident_clusters(const Code& code, const LaunchShape& shape, const Card& card) {
  const uint64_t warps = std::max<int64_t>(ceil_div(volume(shape.block), kWarpSize), 1);
  const uint64_t shared_bytes = lay_out_shared_memory(code, shape, card).used_bytes + kReservedSharedBytes;
  // `.maxnreg` is only a ceiling, but `setmaxnreg` needs the block to start with all of it.
  const uint64_t registers = warps * kWarpSize * (code.has_setmaxnreg ? starting_registers(code, card) : 0);
  if (registers > card.registers) {
    throw Fault(FaultKind::illegal, code.source_name,
                fmt::format("a block starts with {} registers, but an SM has {}", registers, card.registers));
  }
  const uint64_t blocks = std::min({static_cast<uint64_t>(card.resident_blocks), card.resident_warps / warps,
                                    (card.shared_bytes + kReservedSharedBytes) / shared_bytes,
                                    card.registers / std::max<uint64_t>(registers, 1)});
  return blocks * card.sm_count / std::max<uint64_t>(volume(shape.cluster), 1);
}

}  // namespace smalt::emulator
