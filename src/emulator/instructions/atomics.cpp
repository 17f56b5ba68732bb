#include <algorithm>
#include <cmath>
#include <cstring>

#include "emulator/checks/accessor.h"
#include "emulator/decode/builder.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/instructions/lane_access.h"
#include "emulator/instructions/reduction.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

using Operation = Reduction::Operation;

uint64_t combine_floats(const Reduction& reduction, uint64_t old, uint64_t value) {
  const Type& type = *reduction.type;
  const bool flushes = reduction.is_in_global_memory && type.name == "f32";
  const auto flush = [&](uint64_t bits) { return flushes ? flush_subnormal(type, bits) : bits; };
  const double a = to_real(type, flush(old));
  const double b = to_real(type, flush(value));
  if (reduction.operation == Operation::add) return flush(from_real(type, a + b));
  return from_real(type, reduction.operation == Operation::min ? std::fmin(a, b) : std::fmax(a, b));
}

uint64_t combine(const Reduction& reduction, uint64_t old, uint64_t value, uint64_t replacement) {
  if (reduction.type->is_float() && reduction.operation <= Operation::max)
    return combine_floats(reduction, old, value);
  const bool is_less =
      reduction.type->is_signed() ? static_cast<int64_t>(old) < static_cast<int64_t>(value) : old < value;
  switch (reduction.operation) {
    case Operation::add: return old + value;
    case Operation::min: return is_less ? old : value;
    case Operation::max: return is_less ? value : old;
    case Operation::inc: return is_less ? old + 1 : 0;
    case Operation::dec: return old == 0 || old > value ? value : old - 1;
    case Operation::bit_and: return old & value;
    case Operation::bit_or: return old | value;
    case Operation::bit_xor: return old ^ value;
    case Operation::exchange: return value;
    case Operation::compare_and_swap: return old == value ? replacement : old;
  }
  return old;
}

struct Atomic {
  Ordering ordering;
  Reduction reduction;
  Address address;
  std::vector<Register> results;  ///< Empty for `red`.
  std::vector<Register> values;
  Register replacement;
};

void check_atomic(Warp& warp, const LanePlaces& places, const Atomic& atomic, const Stamp& stamp,
                  uint32_t size) {
  for (Register value : warp.instruction().sources) warp.register_state.demand(value, places.lanes, "stores");
  const bool uses_old_value = atomic.reduction.operation != Operation::exchange;
  for (int lane : each_bit(places.region->is_initialized ? 0 : places.lanes)) {
    if (unwritten_bytes(*places.region, places.offsets[lane], size) == 0 || warp.launch.has_postponed_fault())
      continue;
    if (uses_old_value) {
      warp.launch.postpone(
          warp.fault(FaultKind::uninitialized, lane_bit(lane),
                     "updates " + places.region->describe(places.offsets[lane]) + " before anything wrote it",
                     "give the location a starting value"));
    } else if (!atomic.results.empty()) {
      warp.register_state.mark_loaded(atomic.results[0], lane_bit(lane), warp.pc, *places.region,
                                      places.offsets[lane]);
    }
  }
  Accessor(warp, *places.region, stamp).visit_lanes(places.lanes, places.offsets, size);
}

/// Returns whether memory changed.
bool update_lanes(Warp& warp, const LanePlaces& places, const Atomic& atomic) {
  Reduction reduction = atomic.reduction;
  reduction.is_in_global_memory = places.region->owner == nullptr;
  const int bytes = reduction.type->bytes();
  bool has_changed = false;
  for (int lane : each_bit(places.lanes)) {
    std::array<uint64_t, 8> old{};
    for (size_t index = 0; index < atomic.values.size(); ++index) {
      std::byte* target = places.data(lane) + index * bytes;
      std::memcpy(&old[index], target, bytes);
      const uint64_t updated = reduction.apply(old[index], warp.read(atomic.values[index], lane),
                                               warp.read(atomic.replacement, lane));
      if (updated != old[index]) std::memcpy(target, &updated, bytes);
      has_changed |= updated != old[index];
    }
    for (size_t index = 0; index < atomic.results.size(); ++index)
      warp.write(atomic.results[index], lane, old[index]);
  }
  return has_changed;
}

void update(Warp& warp, LaneMask lanes, const Atomic& atomic) {
  const StrongAccess access(warp, atomic.ordering);
  Cluster& cluster = warp.block.cluster;
  const uint32_t size = atomic.values.size() * atomic.reduction.type->bytes();
  for (LanePlaces places(warp, atomic.address, lanes, {size, size, true}); places.next();) {
    if (places.region->is_local())
      warp.fail(FaultKind::illegal, places.lanes, "runs an atomic on local memory");
    if (atomic.values.size() > 1 && places.region->owner != nullptr)
      warp.fail(FaultKind::illegal, places.lanes, "runs a vector atomic on shared memory");
    if (cluster.profiler != nullptr) cluster.profiler->count_lanes(warp.pc, places, size);
    if (!atomic.results.empty()) access.observe(places);
    if (warp.is_checked) check_atomic(warp, places, atomic, access.stamp(places.lanes, true), size);
    if (update_lanes(warp, places, atomic)) {
      ++cluster.changes;
    } else {
      warp.note_poll();
    }
    access.publish(places);
  }
}

void decode_atomic(Decoder& decoder, bool has_result) {
  Atomic atomic{.ordering = decoder.take_ordering({.scope = Scope::device}),
                .reduction = Reduction::take(decoder)};
  decoder.builder().code().has_releases |= atomic.ordering.releases;
  const Space space = decoder.take_space();
  decoder.skip_cache_hints();
  const int count = decoder.take_vector_size();
  const Type& type = decoder.take_type("b16 b32 b64 u32 u64 s32 s64 f16 f16x2 bf16 bf16x2 f32 f64");
  if (count * type.bytes() > 16) decoder.unsupported();
  atomic.reduction.type = &type;
  if (has_result) atomic.results = decoder.results(type, count);
  atomic.address = decoder.destination(space);
  atomic.values = decoder.sources(type, count);
  if (atomic.reduction.operation == Operation::compare_and_swap) atomic.replacement = decoder.source(type);
  decoder.instruction().reads_memory = has_result;
  decoder.perform([atomic](Warp& warp, LaneMask lanes) { update(warp, lanes, atomic); });
}

}  // namespace

Reduction Reduction::take(Decoder& decoder) {
  decoder.take("noftz");
  return {static_cast<Operation>(
      decoder.require_one_of({"add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"}))};
}

uint64_t Reduction::apply(uint64_t old, uint64_t value, uint64_t replacement) const {
  uint64_t packed = 0;
  for (int index = 0; index < type->count; ++index) {
    const uint64_t element =
        combine(*this, type->element(old, index), type->element(value, index), replacement);
    packed |= (element & type->mask()) << index * type->bits;
  }
  return packed;
}

void Reduction::apply_to_memory(std::byte* target, const std::byte* values, size_t size) const {
  const size_t bytes = type->bytes();
  for (size_t offset = 0; offset + bytes <= size; offset += bytes) {
    uint64_t old = 0;
    uint64_t value = 0;
    std::memcpy(&old, target + offset, bytes);
    std::memcpy(&value, values + offset, bytes);
    const uint64_t updated = apply(old, value);
    std::memcpy(target + offset, &updated, bytes);
  }
}

StrongAccess::StrongAccess(Warp& warp, const Ordering& ordering)
    : warp_(warp),
      ordering_(ordering),
      passes_releases_(ordering.scope != Scope::none && warp.is_checked && warp.code.has_releases),
      lock_(warp.launch.atomics, std::defer_lock) {
  if (ordering.scope != Scope::none) lock_.lock();
}

Stamp StrongAccess::stamp(LaneMask lanes, bool is_write) const {
  Stamp access = warp_.stamp(lanes, is_write);
  access.is_strong = ordering_.scope != Scope::none;
  return access;
}

// The lanes of one instruction release and acquire together, which keeps them in one view.
void StrongAccess::observe(const LanePlaces& places) const {
  Releases previous = 0;
  for (int lane : each_bit(passes_releases_ ? places.lanes : 0)) {
    const Releases chain =
        warp_.launch.releases_at(*places.region, places.offsets[lane], warp_.block.id.cluster);
    if (chain != previous)
      warp_.order.observe(places.lanes, chain, ordering_.acquires ? ordering_.scope : Scope::none);
    previous = chain;
  }
}

void StrongAccess::publish(const LanePlaces& places) const {
  if (!passes_releases_) return;
  const Releases published =
      warp_.order.publish(places.lanes, ordering_.releases ? ordering_.scope : Scope::none);
  if (published == 0) return;
  warp_.block.cluster.has_released = true;
  Releases before = 0;
  Releases after = published;
  for (int lane : each_bit(places.lanes)) {
    Releases& chain = warp_.launch.releases_at(*places.region, places.offsets[lane], warp_.block.id.cluster);
    if (chain != before && chain != after) after = warp_.launch.releases.unite(published, before = chain);
    chain = after;
  }
}

void add_atomics(InstructionSet& set) {
  set.add("atom", [](Decoder& decoder) { decode_atomic(decoder, true); });
  set.add("red", [](Decoder& decoder) { decode_atomic(decoder, false); });
}

}  // namespace smalt::emulator
