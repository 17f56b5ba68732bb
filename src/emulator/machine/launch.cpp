#include "emulator/machine/launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "support/arithmetic.h"

namespace smalt::emulator {

Launch::Launch(const Code& kernel, const LaunchShape& geometry, std::span<const std::byte> parameters,
               std::span<const Buffer> buffers, const EmulatorOptions& settings)
    : code(kernel),
      shape(geometry),
      options(settings),
      card(code, options),
      shared(lay_out_shared_memory(code, shape, card)),
      warps_per_block(ceil_div(volume(shape.block), kWarpSize)),
      warps_per_cluster(warps_per_block * volume(shape.cluster)),
      cluster_count(volume(shape.grid) / volume(shape.cluster)),
      first_free_unit(warps_per_cluster * (code.has_cp_async ? 2 : 1)),
      registers_per_thread(starting_registers(code, card)),
      undefined_at_start(code.slot_count, kAllLanes),
      slot_numbers(code.slot_count),
      buffer_count_(buffers.size()),
      is_silent_(options.check ? cluster_count : 0) {
  for (const Buffer& buffer : buffers) {
    regions.push_back({fmt::format("buffer '{}'", buffer.name), reinterpret_cast<uint64_t>(buffer.data),
                       buffer.size, buffer.data, buffer.is_writable, buffer.is_initialized});
  }
  constexpr uint64_t kParameterAlignment = 256;
  add_private_region({.size = parameters.size(),
                      .alignment = kParameterAlignment,
                      .is_writable = false,
                      .initial = {parameters.begin(), parameters.end()}},
                     "the parameters");
  for (const Variable& variable : code.global_variables) {
    add_private_region(variable, fmt::format("variable '{}'", variable.name));
  }
  if (options.check) add_shadows();

  needs_exit_clocks = volume(shape.cluster) > 1 ||
                      std::any_of(code.instructions.begin(), code.instructions.end(),
                                  [](const Instruction& instruction) { return instruction.is_asynchronous; });
  undefined_at_start[kTrueSlot] = 0;
  for (const Preset& preset : code.presets) undefined_at_start[preset.target.slot] = 0;
  std::iota(slot_numbers.begin(), slot_numbers.end(), 0);
}

void Launch::add_private_region(const Variable& variable, std::string name) {
  std::vector<std::byte>& memory = private_memory_.emplace_back(variable.size + variable.alignment);
  std::byte* data = memory.data() + -reinterpret_cast<uint64_t>(memory.data()) % variable.alignment;
  std::copy(variable.initial.begin(), variable.initial.end(), data);
  regions.push_back(
      {std::move(name), reinterpret_cast<uint64_t>(data), variable.size, data, variable.is_writable});
  regions.back().is_constant = !variable.is_writable;
}

/// Not recording the reads of a kernel's inputs saves most of the checks' memory.
bool Launch::may_be_written(const Region& region) const {
  if (!region.is_writable || !region.is_initialized || !code.written_parameters) return region.is_writable;
  const Region& parameters = parameter_region();
  bool is_named = false;
  for (uint64_t word = 0; word < parameters.size / sizeof(uint64_t); ++word) {
    uint64_t pointer = 0;
    std::memcpy(&pointer, parameters.data + word * sizeof(pointer), sizeof(pointer));
    if (!region.holds(pointer, 0)) continue;
    if (code.written_parameters->contains(word)) return true;
    is_named = true;
  }
  return !is_named;
}

/// Regions that overlap share a shadow, so that accesses through different ones still meet.
void Launch::add_shadows() {
  std::vector<Region*> sorted;
  for (Region& region : regions) sorted.push_back(&region);
  std::sort(sorted.begin(), sorted.end(),
            [](const Region* a, const Region* b) { return a->address < b->address; });
  for (auto first = sorted.begin(), last = first; first != sorted.end(); first = last) {
    const uint64_t start = (*first)->address;
    uint64_t end = start;
    bool is_writable = false;
    for (; last != sorted.end() && (last == first || (*last)->address < end); ++last) {
      end = std::max(end, (*last)->address + (*last)->size);
      is_writable |= may_be_written(**last);
    }
    if (!is_writable) continue;
    Shadow& shadow = shadows_.emplace_back(end - start);
    const bool is_initialized =
        std::any_of(first, last, [](const Region* region) { return region->is_initialized; });
    std::for_each(first, last, [&](Region* region) {
      region->shadow = &shadow;
      region->shadow_offset = region->address - start;
      region->is_initialized = is_initialized;
    });
  }
}

Dim3 Launch::position_of(BlockId block) const {
  Dim3 clusters;
  for (int axis = 0; axis < 3; ++axis) clusters[axis] = shape.grid[axis] / shape.cluster[axis];
  Dim3 position = coordinates(block.cluster, clusters);
  const Dim3 within = coordinates(block.rank, shape.cluster);
  for (int axis = 0; axis < 3; ++axis) position[axis] = position[axis] * shape.cluster[axis] + within[axis];
  return position;
}

std::string Launch::name_block(BlockId block) const {
  const Dim3 position = position_of(block);
  return fmt::format("block ({}, {}, {})", position[0], position[1], position[2]);
}

std::string Launch::name_agent(const Stamp& stamp) const {
  if (stamp.unit >= first_free_unit) {
    return fmt::format("an asynchronous operation in {}{}",
                       volume(shape.cluster) > 1 ? "the cluster of " : "", name_block({stamp.cluster, 0}));
  }
  const uint32_t first = stamp.unit % warps_per_block * kWarpSize;
  const uint32_t last = first + std::bit_width(stamp.lanes) - 1;
  const std::string block = name_block(block_of(stamp));
  return std::has_single_bit(stamp.lanes)
             ? fmt::format("thread {} of {}", last, block)
             : fmt::format("threads {} to {} of {}", first + first_lane(stamp.lanes), last, block);
}

void Launch::warn(Bend bend, const Fault& fault) {
  if (options.strict || code.is_smalts) throw Fault(fault);
  const std::lock_guard lock(callbacks_);
  warned_ |= 1U << static_cast<int>(bend);
  warnings_.emplace(bend, fmt::format("{}: warning: {}", fault.place(), fault.message()));
}

void Launch::report_warnings(bool has_failed) {
  if (has_failed) warnings_.erase(Bend::unused_racing_read);  // It may have been used after all.
  for (const auto& [bend, warning] : warnings_) {
    if (options.on_warning) options.on_warning(warning);
  }
}

void Launch::postpone(const Fault& fault) {
  if (!options.check) throw Fault(fault);
  const std::lock_guard lock(callbacks_);
  if (!postponed_) postponed_ = fault;
  has_postponed_ = true;
}

void Launch::print(const std::string& text) {
  const std::lock_guard lock(callbacks_);
  if (options.on_print) {
    options.on_print(text);
  } else {
    fmt::print("{}", text);
  }
}

void Launch::note_finished(uint32_t cluster, bool has_released) {
  if (options.check && !has_released) is_silent_[cluster] = true;
  ++finished_count_;
}

void Launch::keep_going() {
  if (is_cancelled_.load(std::memory_order_relaxed)) throw Cancelled();
  if (!options.on_progress) return;
  const std::unique_lock lock(callbacks_, std::try_to_lock);
  const auto now = std::chrono::steady_clock::now();
  if (!lock || now - last_report_ < std::chrono::milliseconds(200)) return;
  last_report_ = now;
  has_reported_ = true;
  options.on_progress(static_cast<double>(finished_count_) / cluster_count);
}

void Launch::end_progress() const {
  if (has_reported_) options.on_progress(1);
}

Releases& Launch::releases_at(const Region& region, uint64_t offset, uint32_t cluster) {
  // Every cluster has the same shared addresses, so there the cluster is part of the key.
  const uint64_t address = region.address + offset + (region.owner != nullptr ? uint64_t{cluster} << 32 : 0);
  const uint64_t word = address / sizeof(uint32_t);
  return release_pages_[word / kReleasePageWords][word % kReleasePageWords];
}

}  // namespace smalt::emulator
