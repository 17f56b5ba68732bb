#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "emulator/checks/accessor.h"
#include "emulator/decode/builder.h"
#include "emulator/instructions/box.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/instructions/mbarrier.h"
#include "emulator/instructions/reduction.h"
#include "emulator/limits.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

/// The operands of `cp.async.bulk` and `cp.reduce.async.bulk`, with or without `.tensor`.
struct BulkOperands {
  /// Where the box's rows lie side by side: the destination of a load, the source of a store.
  Address packed;
  std::optional<TensorOperand> tensor;
  /// The other side, when there is no tensor.
  Address linear;
  Register size;
  Address barrier;
  std::optional<Register> multicast_mask;
  std::optional<Reduction> reduction;
  bool is_for_pair = false;
};

Box box_of(Warp& warp, int lane, const BulkOperands& operands, int part, bool is_store) {
  if (operands.tensor) return operands.tensor->box(warp, lane, part, is_store);
  const uint32_t size = warp.read32(operands.size, lane);
  if (size % kPieceBytes != 0) {
    warp.fail(FaultKind::misaligned, lane_bit(lane),
              fmt::format("copies {} bytes, not a multiple of {}", size, kPieceBytes));
  }
  Box box;
  box.axes[0] = {.extent = size, .end = size};
  if (size > 0) box.first = locate(warp, lane, operands.linear, {size, kPieceBytes, is_store});
  return box;
}

/// Calls `visit(packed, offset, length)` for each piece inside the tensor, with its offsets in both regions.
template <typename Visit>
void for_each_piece(const Box& box, const Place& packed, Visit visit) {
  const uint32_t start = packed.region->shadow_offset;
  const uint32_t length = box.row_length();
  const uint32_t step = box.swizzle.span == 0 ? length : kPieceBytes;
  box.for_each_row([&](uint32_t position, uint64_t offset) {
    for (uint32_t done = 0; done < length; done += step) {
      visit(box.swizzle.apply(start + packed.offset + position + done) - start, offset + done,
            std::min(step, length - done));
    }
  });
}

void move_piece(std::byte* to, const std::byte* from, uint32_t length,
                const std::optional<Reduction>& reduction) {
  if (reduction) {
    reduction->apply_to_memory(to, from, length);
  } else if (length == kPieceBytes) {
    std::memcpy(to, from, kPieceBytes);
  } else {
    std::memmove(to, from, length);
  }
}

void load_box(const Box& box, const Place& packed, const std::optional<Reduction>& reduction) {
  const auto is_clipped = [](const Box::Axis& axis) { return axis.begin != 0 || axis.end != axis.extent; };
  if (std::any_of(box.axes.begin(), box.axes.end(), is_clipped)) {
    const uint64_t nan = box.fills_nan ? from_real(*box.type, NAN) : 0;
    std::memset(packed.data(), 0, box.bytes());
    for (uint64_t offset = 0; nan != 0 && offset < box.bytes(); offset += box.type->bytes()) {
      std::memcpy(packed.data() + offset, &nan, box.type->bytes());
    }
  }
  for_each_piece(box, packed, [&](uint32_t to, uint64_t from, uint32_t length) {
    move_piece(packed.region->data + to, box.first.region->data + from, length, reduction);
  });
}

/// Profiles and checks the box's side of a copy. Returns whether some of it had never been written.
bool visit_rows(Warp& warp, int lane, const Box& box, const Stamp& stamp) {
  if (box.first.region == nullptr) return false;
  const Region& region = *box.first.region;
  if (Profiler* profiler = warp.block.cluster.profiler.get();
      profiler != nullptr && region.owner == nullptr) {
    box.for_each_row([&](uint32_t /*position*/, uint64_t offset) {
      profiler->count_range(warp.pc, region.address + offset, box.row_length());
    });
  }
  if (region.shadow == nullptr) return false;
  Accessor accessor(warp, region, stamp, lane_bit(lane));
  box.for_each_row(
      [&](uint32_t /*position*/, uint64_t offset) { accessor.visit_range(offset, box.row_length()); });
  return accessor.saw_unwritten();
}

/// Where the `part`th box of a copy lies on the shared side.
uint64_t packed_address(const Warp& warp, int lane, const BulkOperands& operands, const Box& box, int part) {
  return generic_address(warp, operands.packed, lane) + part * box.bytes();
}

void start_load(Warp& warp, int lane, const BulkOperands& operands, int part) {
  const Box box = box_of(warp, lane, operands, part, false);
  const std::vector<int> ranks = multicast_ranks(warp, lane, operands.multicast_mask);
  const uint64_t barrier = generic_address(warp, operands.barrier, lane);
  bool is_source_unwritten = false;
  for (int rank : ranks) {
    const Place packed = locate(warp, lane, in_block(packed_address(warp, lane, operands, box, part), rank),
                                operands.packed.space, {box.bytes(), box.alignment, true});
    // Of each pair, the block with the parity of the barrier's address counts the bytes.
    const int counter =
        operands.is_for_pair && rank != kAsAddressed ? (rank & ~1) | (barrier >> kRankShift & 1) : rank;
    const TrackedCopy copy(warp, lane, in_block(barrier, counter), Space::shared_cluster);
    if (!copy) return;
    const Block* owner = packed.region->owner;
    if (owner == nullptr ||
        (copy.barrier_owner().id.rank ^ owner->id.rank) > (operands.is_for_pair ? 1 : 0)) {
      warp.fail(FaultKind::illegal, lane_bit(lane),
                fmt::format("names an mbarrier in another {} than the copy's destination",
                            operands.is_for_pair ? "pair of blocks" : "block"));
    }
    if (owner == &warp.block && operands.linear.space == Space::shared && !operands.reduction) {
      warp.fail(FaultKind::illegal, lane_bit(lane), "copies from shared memory to its own block",
                "name another block of the cluster");
    }
    if (rank == ranks.front()) is_source_unwritten = visit_rows(warp, lane, box, copy.stamp(false, true));
    Stamp write = copy.stamp(true, true);
    write.is_strong = operands.reduction.has_value();
    Accessor(warp, *packed.region, write, lane_bit(lane)).visit_range(packed.offset, box.bytes());
    if (is_source_unwritten) {
      for_each_piece(box, packed, [&](uint32_t to, uint64_t from, uint32_t length) {
        for (uint32_t done = 0; done < length; done += kPieceBytes) {
          const uint32_t size = std::min(kPieceBytes, length - done);
          mark_garbage(*packed.region, to + done, unwritten_bytes(*box.first.region, from + done, size));
        }
      });
    }
    copy.launch(
        box.bytes(), [box, packed, &operands] { load_box(box, packed, operands.reduction); }, box.map_read);
  }
}

void check_store(Warp& warp, int lane, const Box& box, const Place& packed, bool reduces) {
  const auto stamp = [&](bool is_write) {
    Stamp access = warp.bulk_stamp(lane, is_write ? kStoreWrite : kStoreRead);
    access.in_async_proxy = true;
    access.is_strong = is_write && reduces;
    return access;
  };
  Accessor source(warp, *packed.region, stamp(false), lane_bit(lane));
  source.visit_range(packed.offset, box.bytes());
  const auto require_written = [&](const Region& region, uint64_t offset, const char* verb) {
    const uint32_t bytes = unwritten_bytes(region, offset, kPieceBytes);
    if (bytes == 0 || warp.launch.has_postponed_fault()) return;
    warp.launch.postpone(warp.fault(FaultKind::uninitialized, lane_bit(lane),
                                    fmt::format("{} {}, which holds no defined value", verb,
                                                region.describe(offset + std::countr_zero(bytes)))));
  };
  if (source.saw_unwritten() || (reduces && warp.is_checked)) {
    for_each_piece(box, packed, [&](uint32_t from, uint64_t to, uint32_t length) {
      for (uint32_t done = 0; done < length; done += kPieceBytes) {
        require_written(*packed.region, from + done, "stores");
        if (reduces) require_written(*box.first.region, to + done, "updates");
      }
    });
  }
  visit_rows(warp, lane, box, stamp(true));
}

/// The manual's table for `cp.reduce.async.bulk.tensor`. The assembler cannot check it: the type is in the
/// map.
void check_tensor_reduction(const Warp& warp, int lane, const Reduction& reduction) {
  using enum Reduction::Operation;
  std::string_view types = "u32 s32 u64 s64";
  if (reduction.operation == add) types = "u32 s32 u64 f16 bf16 f32";
  if (reduction.operation == min || reduction.operation == max) types = "u32 s32 u64 s64 f16 bf16";
  if (reduction.operation == inc || reduction.operation == dec) types = "u32";
  if (types.find(reduction.type->name) != std::string_view::npos) return;
  warp.fail(FaultKind::illegal, lane_bit(lane),
            fmt::format("reduces with a tensor map of {}, but the operation takes only {}",
                        reduction.type->name, types));
}

void start_store(Warp& warp, int lane, const BulkOperands& operands, int part) {
  const Box box = box_of(warp, lane, operands, part, true);
  const Place packed = locate(warp, lane, packed_address(warp, lane, operands, box, part),
                              operands.packed.space, {box.bytes(), box.alignment});
  std::optional<Reduction> reduction = operands.reduction;
  if (reduction && operands.tensor) {
    reduction->type = box.type;
    check_tensor_reduction(warp, lane, *reduction);
  }
  check_store(warp, lane, box, packed, reduction.has_value());
  warp.bulk_stores.add(lane_bit(lane), [box, packed, reduction, &warp](LaneMask /*lanes*/) {
    std::unique_lock lock(warp.launch.atomics, std::defer_lock);
    if (reduction) lock.lock();
    for_each_piece(box, packed, [&](uint32_t from, uint64_t to, uint32_t length) {
      move_piece(box.first.region->data + to, packed.region->data + from, length, reduction);
    });
    ++warp.block.cluster.changes;
  });
}

/// CUTLASS has a whole warp issue one store. Returns the lanes that do not just repeat the first one's.
LaneMask distinct_stores(Warp& warp, LaneMask lanes) {
  const int first = first_lane(lanes);
  LaneMask repeats = lanes & ~lane_bit(first);
  for (Register operand : warp.instruction().demands) {
    for (int lane : each_bit(repeats)) {
      if (warp.read(operand, lane) != warp.read(operand, first)) repeats &= ~lane_bit(lane);
    }
  }
  if (repeats != 0 && warp.is_checked) {
    warp.launch.bend(Bend::same_value_stored_twice, [&] {
      return warp.fault(FaultKind::race, repeats, "issues the same store as another lane of its warp",
                        "let one elected thread issue it");
    });
  }
  return lanes & ~repeats;
}

void decode_bulk(Decoder& decoder, bool reduces, bool has_tensor) {
  decoder.require_architecture(90);
  BulkOperands operands;
  const int rank = has_tensor ? decoder.require_one_of({"1d", "2d", "3d", "4d", "5d"}) + 1 : 0;
  if (has_tensor) decoder.take("tile");
  const bool is_store = decoder.require_one_of({"mbarrier::complete_tx::bytes", "bulk_group"}) == 1;
  const bool has_four_rows =
      has_tensor && !reduces && decoder.take(is_store ? "tile::scatter4" : "tile::gather4");
  operands.is_for_pair =
      has_tensor && !is_store && decoder.take_one_of({"cta_group::1", "cta_group::2"}) == 1;
  if (operands.is_for_pair) decoder.require_architecture(100);
  const bool multicasts = decoder.take("multicast::cluster");
  const Space near =
      decoder.require_one_of({"shared::cluster", "shared::cta"}) == 0 ? Space::shared_cluster : Space::shared;
  const Space far = decoder.require_one_of({"global", "shared::cta"}) == 0 ? Space::global : Space::shared;
  decoder.skip_cache_hints();
  if (reduces) {
    operands.reduction = Reduction::take(decoder);
    operands.reduction->is_in_global_memory = is_store;
    if (!has_tensor)
      operands.reduction->type = &decoder.take_type("f16 bf16 b32 u32 s32 b64 u64 s64 f32 f64");
    if (has_tensor && !is_store) decoder.unsupported();
    decoder.instruction().scope = Scope::device;
  }
  decoder.require_no_modifiers();

  if (!is_store) operands.packed = decoder.address(near);
  if (has_tensor) operands.tensor.emplace(decoder, rank, has_four_rows);
  if (has_tensor && is_store)
    decoder.builder().roles().written_tensor_maps.push_back(operands.tensor->map.base);
  if (!has_tensor) operands.linear = is_store ? decoder.destination(far) : decoder.address(far);
  if (is_store) operands.packed = decoder.address(near);
  if (!has_tensor) operands.size = decoder.demand(type_named("u32"));
  if (!is_store) operands.barrier = decoder.address(Space::shared_cluster);
  if (multicasts) operands.multicast_mask = decoder.demand(type_named("b16"));
  decoder.instruction().is_asynchronous = true;
  decoder.instruction().synchronizes = !is_store;
  decoder.perform([operands, is_store](Warp& warp, LaneMask lanes) {
    if (is_store && !operands.reduction) lanes = distinct_stores(warp, lanes);
    for (int lane : each_bit(lanes)) {
      for (int part = 0; part < (operands.tensor ? operands.tensor->box_count : 1); ++part)
        (is_store ? start_store : start_load)(warp, lane, operands, part);
    }
  });
}

/// `.read` only tells the checks less: the copy lands whole either way.
void decode_wait(Decoder& decoder) {
  const size_t finished_agents = decoder.take("read") ? kStoreWrite : kBulkAccessCount;
  const uint32_t pending = decoder.immediate(limits::kPendingGroups - 1);
  decoder.perform([=](Warp& warp, LaneMask lanes) {
    for (int lane : each_bit(lanes)) {
      const auto& agents = warp.bulk_agents[lane];
      if ((agents[kLoadMapRead].lanes | agents[kStoreRead].lanes) == 0) continue;
      const uint32_t last = warp.bulk_stores.groups.finished(lane, pending);
      warp.bulk_stores.land(lane_bit(lane), last);
      if (pending > 0)
        warp.block.leave_pending(agents[kStoreRead], warp.bulk_stores.groups.finished(lane, 0));
      for (size_t index = 0; index < finished_agents && warp.is_checked; ++index) {
        if (agents[index].lanes != 0) warp.order.learn(lane_bit(lane), agents[index], last);
      }
    }
  });
}

/// `st.async` and `red.async`: a few bytes to a block of the cluster, counted by its mbarrier.
void decode_async_store(Decoder& decoder, bool reduces) {
  decoder.require_architecture(90);
  decoder.take("weak");
  decoder.take_ordering({});
  decoder.require({"mbarrier::complete_tx::bytes"});
  const Space space = decoder.take_space();
  std::optional<Reduction> reduction;
  if (reduces) reduction = Reduction::take(decoder);
  const int count = decoder.take_vector_size();
  const Type& type = decoder.take_type("b32 b64 u32 u64 s32 s64 f32 f64");
  if (count > 4) decoder.unsupported();
  if (reduces) reduction->type = &type;
  const Address address = decoder.address(space);
  const std::vector<Register> values = decoder.sources(type, count);
  const Address barrier = decoder.address(space);
  decoder.instruction().is_asynchronous = decoder.instruction().synchronizes = true;
  decoder.perform([=, bytes = type.bytes()](Warp& warp, LaneMask lanes) {
    const uint32_t size = count * bytes;
    for (int lane : each_bit(lanes)) {
      std::array<std::byte, 32> data{};
      for (int index = 0; index < count; ++index) {
        const uint64_t value = warp.read(values[index], lane);
        std::memcpy(&data[index * bytes], &value, bytes);
        if (warp.is_checked) warp.register_state.demand(values[index], lane_bit(lane), "stores");
      }
      const Place place = locate(warp, lane, address, {size, size, true});
      const TrackedCopy copy(warp, lane, generic_address(warp, barrier, lane), space);
      if (!copy) continue;
      if (&copy.barrier_owner() != place.region->owner) {
        warp.fail(FaultKind::illegal, lane_bit(lane),
                  "names an mbarrier in another block than the store's destination");
      }
      if (reduces ? place.region->owner == &warp.block : warp.block.cluster.blocks.size() == 1) {
        warp.fail(FaultKind::illegal, lane_bit(lane),
                  reduces ? "reduces into its own block" : "stores in a cluster of one block",
                  reduces ? "name another block of the cluster" : "launch clusters of two or more blocks");
      }
      Stamp write = copy.stamp(true, false);
      write.is_strong = reduces;
      Accessor(warp, *place.region, write, lane_bit(lane)).visit_range(place.offset, size);
      copy.launch(size, [=] { move_piece(place.data(), data.data(), size, reduction); });
    }
  });
}

}  // namespace

void add_bulk_copies(InstructionSet& set) {
  set.add("cp.async.bulk", [](Decoder& decoder) { decode_bulk(decoder, false, false); });
  set.add("cp.async.bulk.tensor", [](Decoder& decoder) { decode_bulk(decoder, false, true); });
  set.add("cp.reduce.async.bulk", [](Decoder& decoder) { decode_bulk(decoder, true, false); });
  set.add("cp.reduce.async.bulk.tensor", [](Decoder& decoder) { decode_bulk(decoder, true, true); });
  set.add("cp.async.bulk.commit_group", [](Decoder& decoder) {
    decoder.perform([](Warp& warp, LaneMask lanes) { warp.bulk_stores.commit(lanes); });
  });
  set.add("cp.async.bulk.wait_group", decode_wait);
  set.add("st.async", [](Decoder& decoder) { decode_async_store(decoder, false); });
  set.add("red.async", [](Decoder& decoder) { decode_async_store(decoder, true); });
}

}  // namespace smalt::emulator
