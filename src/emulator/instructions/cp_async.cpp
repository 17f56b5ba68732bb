#include <fmt/core.h>

#include <cstring>

#include "emulator/checks/accessor.h"
#include "emulator/decode/builder.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/instructions/lane_access.h"
#include "emulator/limits.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

struct CopyOperands {
  Address destination;
  Address source;
  uint32_t size = 0;
  /// How many bytes to read, or a predicate that says to read none. The rest are zeros.
  Register amount;
};

/// One instruction's copies.
struct LaneCopies {
  PerLane<std::byte*> destinations;
  PerLane<const std::byte*> sources;
  PerLane<uint8_t> lengths;
  uint32_t size;

  void operator()(LaneMask lanes) const {
    constexpr uint32_t kUsualSize = 16;
    for (int lane : each_bit(lanes)) {
      if (lengths[lane] == kUsualSize) {
        std::memcpy(destinations[lane], sources[lane], kUsualSize);
        continue;
      }
      std::memset(destinations[lane], 0, size);
      if (lengths[lane] > 0) std::memcpy(destinations[lane], sources[lane], lengths[lane]);
    }
  }
};

/// Finds the sources. Returns, for each lane, the bytes of its source that were never written.
PerLane<uint16_t> read_sources(Warp& warp, LaneMask lanes, const CopyOperands& operands, const Stamp& stamp,
                               LaneCopies& copies) {
  LaneMask whole = 0;
  PerLane<uint16_t> unwritten{};
  for (int lane : each_bit(lanes)) {
    const uint64_t amount = warp.read(operands.amount, lane);
    const uint64_t length = operands.amount.bits == 1 ? (1 - amount) * operands.size : amount;
    if (length > operands.size) {
      warp.fail(FaultKind::illegal, lane_bit(lane),
                fmt::format("reads {} bytes for a copy of {}", length, operands.size));
    }
    copies.lengths[lane] = length;
    whole |= length == operands.size ? lane_bit(lane) : 0;
    if (length == 0 || length == operands.size) continue;
    const Place place = locate(warp, lane, operands.source, {length, operands.size});
    copies.sources[lane] = place.data();
    Stamp own = stamp;
    own.lanes = lane_bit(lane);
    Accessor(warp, *place.region, own).visit_range(place.offset, length);
    unwritten[lane] = unwritten_bytes(*place.region, place.offset, length);
  }
  for (LanePlaces places(warp, operands.source, whole, {operands.size, operands.size}); places.next();) {
    const bool saw_unwritten = note_read(warp, places, operands.size, stamp);
    for (int lane : each_bit(places.lanes)) {
      copies.sources[lane] = places.data(lane);
      if (saw_unwritten)
        unwritten[lane] = unwritten_bytes(*places.region, places.offsets[lane], operands.size);
    }
  }
  return unwritten;
}

void start_copies(Warp& warp, LaneMask lanes, const CopyOperands& operands) {
  LaneCopies copies;
  copies.size = operands.size;
  const auto stamp = [&](bool is_write) {
    return warp.stamp(warp.order.copy_queues(lanes), warp.copies.last() + 1, is_write);
  };
  const PerLane<uint16_t> unwritten = read_sources(warp, lanes, operands, stamp(false), copies);
  Cluster& cluster = warp.block.cluster;
  for (LanePlaces places(warp, operands.destination, lanes, {operands.size, operands.size, true});
       places.next();) {
    for (int lane : each_bit(places.lanes)) copies.destinations[lane] = places.data(lane);
    if (cluster.profiler != nullptr) cluster.profiler->count_lanes(warp.pc, places, operands.size);
    if (!warp.is_checked) continue;
    Accessor(warp, *places.region, stamp(true)).visit_lanes(places.lanes, places.offsets, operands.size);
    if (unwritten == PerLane<uint16_t>{}) continue;
    for (int lane : each_bit(places.lanes))
      mark_garbage(*places.region, places.offsets[lane], unwritten[lane]);
  }
  warp.copies.add(lanes, copies);
  ++cluster.changes;
}

void decode_copy(Decoder& decoder) {
  decoder.require_one_of({"shared", "shared::cta"});
  decoder.require({"global"});
  decoder.skip_cache_hints();
  CopyOperands operands{.destination = decoder.address(Space::shared),
                        .source = decoder.address(Space::global)};
  operands.size = decoder.immediate(16);
  if (operands.size != 4 && operands.size != 8 && operands.size != 16)
    decoder.fail("the size must be 4, 8 or 16");
  operands.amount =
      decoder.operands_left() == 0
          ? decoder.constant(operands.size, 32)
          : decoder.demand(type_named(decoder.is_predicate(decoder.peek_operand()) ? "pred" : "u32"));
  decoder.builder().code().has_cp_async = true;
  decoder.instruction().is_asynchronous = true;
  decoder.perform([operands](Warp& warp, LaneMask lanes) { start_copies(warp, lanes, operands); });
}

void wait_for_copies(Warp& warp, LaneMask lanes, uint32_t pending) {
  PerLane<uint32_t> last{};
  for (int lane : each_bit(lanes)) last[lane] = warp.copies.groups.finished(lane, pending);
  warp.copies.land(lanes, last);
  if (warp.is_checked) warp.order.finish_copies(last);
}

}  // namespace

void add_cp_async(InstructionSet& set) {
  set.add("cp.async", decode_copy);
  set.add("cp.async.commit_group", [](Decoder& decoder) {
    decoder.perform([](Warp& warp, LaneMask lanes) { warp.copies.commit(lanes); });
  });
  set.add("cp.async.wait_group", [](Decoder& decoder) {
    const uint32_t pending = decoder.immediate(limits::kPendingGroups - 1);
    decoder.perform([pending](Warp& warp, LaneMask lanes) { wait_for_copies(warp, lanes, pending); });
  });
  set.add("cp.async.wait_all", [](Decoder& decoder) {
    decoder.perform([](Warp& warp, LaneMask lanes) {
      warp.copies.commit(lanes);
      wait_for_copies(warp, lanes, 0);
    });
  });
}

}  // namespace smalt::emulator
