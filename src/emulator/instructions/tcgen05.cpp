// Every `tcgen05` instruction but the product.

#include "emulator/instructions/tcgen05.h"

#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "emulator/checks/accessor.h"
#include "emulator/decode/builder.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/instructions/mbarrier.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

using Kind = TensorAccess::Kind;

void prepare(Decoder& decoder) {
  Code& code = decoder.builder().code();
  const std::string_view target = decoder.builder().target();
  if (code.architecture < 100 || code.architecture >= 120 ||
      !(target.ends_with('a') || target.ends_with('f')))
    decoder.fail(fmt::format("needs sm_100a, but the target is {}", target));
  code.has_tcgen05 = true;
  decoder.instruction().is_asynchronous = true;
}

void perform_as_warp(Decoder& decoder, std::function<void(Warp&)> effect) {
  prepare(decoder);
  decoder.require({"sync", "aligned"});
  decoder.instruction().gather = Gather::warp;
  decoder.perform([effect = std::move(effect)](Warp& warp, LaneMask lanes) {
    warp.require_whole(lanes);
    for (Register operand : warp.instruction().demands) {
      const LaneMask others = ~lanes_holding(warp.registers[operand.slot], warp.read32(operand, 0));
      if (others == 0) continue;
      warp.fail(FaultKind::illegal, others,
                "has an address or a count that other lanes of its warp do not share");
    }
    effect(warp);
  });
}

/// Numbers the next operation of `queue`.
Stamp enqueue(Warp& warp, TensorQueue& queue) {
  if (queue.agent.lanes == 0) queue.agent = warp.block.cluster.new_agent();
  return warp.stamp(queue.agent, ++queue.count, false);
}

Block& peer_of(const Warp& warp, LaneMask lanes) {
  auto& blocks = warp.block.cluster.blocks;
  if (blocks.size() % 2 != 0) {
    warp.fail(FaultKind::illegal, lanes,
              fmt::format("works with a pair of blocks in a cluster of {}", blocks.size()),
              "launch clusters of an even size, or use .cta_group::1");
  }
  return blocks[warp.block.id.rank ^ 1];
}

/// Runs `begin` once, which returns whether it could. Returns whether the other block of a pair has begun
/// too, and else suspends the warp. The card need not wait here, so the wait orders nothing.
template <typename Begin>
bool begin_together(Warp& warp, int block_count, Begin begin) {
  Signal& steps = warp.block.tensor_memory.pair_steps;
  if (warp.pair_step == 0) {
    if (!begin()) return false;
    warp.pair_step = ++steps.generation;
  }
  const Signal& other = block_count == 2 ? peer_of(warp, kAllLanes).tensor_memory.pair_steps : steps;
  if (other.generation < warp.pair_step) {
    warp.suspend(kAllLanes, other, Resume::retry);
    return false;
  }
  warp.pair_step = 0;
  return true;
}

void check_peer_has_started(Warp& warp) {
  const Block& peer = peer_of(warp, kAllLanes);
  for (const WarpOrder::View& view : warp.order.views()) {
    if ((view.clock.started_blocks >> peer.id.rank & 1) != 0) continue;
    warp.launch.bend(Bend::unsynchronized_allocation, [&] {
      return warp.fault(
          FaultKind::unordered, view.lanes,
          fmt::format("allocates tensor memory with {}, which may not have started", peer.name()),
          "begin every block with barrier.cluster.arrive and barrier.cluster.wait");
    });
  }
}

void decode_alloc(Decoder& decoder) {
  const int block_count = take_block_count(decoder);
  const Address result = decoder.address(decoder.take_space());
  const Register width = decoder.demand(type_named("u32"));
  perform_as_warp(decoder, [=](Warp& warp) {
    begin_together(warp, block_count, [&] {
      if (block_count == 2 && warp.is_checked) check_peer_has_started(warp);
      TensorMemory& memory = warp.block.tensor_memory;
      const std::optional<uint32_t> column = memory.allocate(warp, warp.read32(width, 0));
      if (!column) {
        warp.suspend(kAllLanes, memory, Resume::retry);
        return false;
      }
      const Place place = locate(warp, 0, result, {sizeof(*column), sizeof(*column), true});
      if (place.region->owner != &warp.block)
        warp.fail(FaultKind::illegal, kAllLanes,
                  "wants the address of tensor memory outside its shared memory");
      Stamp write = warp.stamp(kAllLanes, true);
      write.is_collective = true;
      Accessor(warp, *place.region, write).visit_range(place.offset, sizeof(*column));
      std::memcpy(place.data(), &*column, sizeof(*column));
      return true;
    });
  });
}

void decode_dealloc(Decoder& decoder) {
  const int block_count = take_block_count(decoder);
  const Register address = decoder.demand(type_named("b32"));
  const Register width = decoder.demand(type_named("u32"));
  perform_as_warp(decoder, [=](Warp& warp) {
    begin_together(warp, block_count, [&] {
      const TensorArea area{.column = warp.read32(address, 0), .width = warp.read32(width, 0)};
      warp.block.tensor_memory.deallocate(warp, area.column, area.width);
      if (!warp.is_checked) return true;
      const Stamp stamp = warp.stamp(kAllLanes, true);
      const TensorAccess access{Kind::deallocation, stamp, stamp};
      warp.block.tensor_memory.history.visit(warp, area, access);
      if (block_count == 2) peer_of(warp, kAllLanes).tensor_memory.history.visit(warp, area, access);
      return true;
    });
  });
}

void decode_relinquish(Decoder& decoder) {
  perform_as_warp(decoder, [block_count = take_block_count(decoder)](Warp& warp) {
    begin_together(warp, block_count, [&] {
      warp.block.tensor_memory.may_allocate = false;
      return true;
    });
  });
}

/// A shape of `tcgen05.ld` and `tcgen05.st`. The manual only draws these; they are the `Copy_Traits` of CuTe.
struct FragmentShape {
  struct Offset {
    uint32_t lane;
    uint32_t column;
  };

  std::string_view name;
  uint32_t lanes;
  /// For each repeat.
  uint32_t registers;
  uint32_t columns;
  /// A thread's register lies at the sum of these.
  Offset (*of_thread)(uint32_t thread);
  Offset (*of_register)(uint32_t index);
};

using Offset = FragmentShape::Offset;

constexpr auto kFragmentShapes = std::to_array<FragmentShape>({
    {"32x32b", 32, 1, 1, [](uint32_t t) { return Offset{t, 0}; }, [](uint32_t i) { return Offset{0, i}; }},
    {"16x32bx2", 16, 1, 1, [](uint32_t t) { return Offset{t % 16, 0}; },
     [](uint32_t i) { return Offset{0, i}; }},
    {"16x64b", 16, 1, 2, [](uint32_t t) { return Offset{t / 4 + t % 2 * 8, t / 2 % 2}; },
     [](uint32_t i) { return Offset{0, 2 * i}; }},
    {"16x128b", 16, 2, 4, [](uint32_t t) { return Offset{t / 4, t % 4}; },
     [](uint32_t i) { return Offset{i % 2 * 8, i / 2 * 4}; }},
    {"16x256b", 16, 4, 8, [](uint32_t t) { return Offset{t / 4, t % 4 * 2}; },
     [](uint32_t i) { return Offset{i / 2 % 2 * 8, i / 4 * 8 + i % 2}; }},
});

/// The operands of `tcgen05.ld` or `tcgen05.st`.
class Fragment {
 public:
  Fragment(Decoder& decoder, Kind kind) : kind_(kind) {
    constexpr uint32_t kMaxRegisters = 128;
    shape_ = std::find_if(kFragmentShapes.begin(), kFragmentShapes.end(),
                          [&](const FragmentShape& shape) { return decoder.take(shape.name); });
    if (shape_ == kFragmentShapes.end()) decoder.unsupported("expected a shape");
    const uint32_t repeats =
        1 << decoder.require_one_of({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
    const uint32_t count = repeats * shape_->registers;
    if (count > kMaxRegisters) decoder.fail(fmt::format("moves more than {} registers", kMaxRegisters));
    is_packed_ = decoder.take(kind == Kind::load ? "pack::16b" : "unpack::16b");
    const uint32_t scale = is_packed_ ? 2 : 1;
    width_ = repeats * shape_->columns * scale;

    const Type& word = type_named("b32");
    if (kind == Kind::load) registers_ = decoder.results(word, count);
    pointer_ = TensorPointer(decoder);
    if (shape_->name.ends_with("x2")) second_half_ = decoder.immediate(kTensorColumns);
    if (kind == Kind::store) registers_ = decoder.sources(word, count);
    const auto cell = [&](Offset offset) { return cell_index(offset.lane, offset.column * scale); };
    for (uint32_t thread = 0; thread < kWarpSize; ++thread)
      thread_cells_[thread] = cell(shape_->of_thread(thread)) + cell_index(0, thread / 16 * second_half_);
    for (uint32_t index = 0; index < count; ++index)
      register_cells_.push_back(cell(shape_->of_register(index)));
  }

  void load(Warp& warp) const {
    TensorMemory& memory = warp.block.tensor_memory;
    const auto [first, has_undefined] = visit(warp);
    for (size_t index = 0; index < registers_.size(); ++index) {
      const uint32_t start = first + register_cells_[index];
      const uint32_t* cells = &memory.cells[start];
      Lanes& values = warp.registers[registers_[index].slot];
      for (int lane = 0; lane < kWarpSize; ++lane) {
        const uint32_t* cell = cells + thread_cells_[lane];
        values[lane] = is_packed_ ? cell[kTensorLanes] << 16 | (cell[0] & 0xffff) : cell[0];
      }
      if (has_undefined) mark_undefined(warp, registers_[index], start);
    }
  }

  void store(Warp& warp) const {
    TensorMemory& memory = warp.block.tensor_memory;
    const auto [first, had_undefined] = visit(warp);
    for (size_t index = 0; index < registers_.size(); ++index) {
      const uint32_t start = first + register_cells_[index];
      const Lanes& values = warp.registers[registers_[index].slot];
      for (int lane = 0; lane < kWarpSize; ++lane) {
        uint32_t* cell = &memory.cells[start + thread_cells_[lane]];
        cell[0] = is_packed_ ? values[lane] & 0xffff : values[lane];
        if (is_packed_) cell[kTensorLanes] = values[lane] >> 16;
      }
      if (had_undefined || (warp.is_checked && warp.register_state.undefined(registers_[index]) != 0))
        define_cells(warp, registers_[index], start);
    }
    ++warp.block.cluster.changes;
  }

 private:
  /// Returns the first cell, and whether the checks find any of the cells undefined.
  std::pair<uint32_t, bool> visit(Warp& warp) const {
    const TensorAddress address(pointer_.bits(warp, 0));
    const uint32_t quarter = warp.index % kQuarters;
    if (address.lane / kWarpSize != quarter || address.lane % shape_->lanes != 0) {
      warp.fail(FaultKind::illegal, kAllLanes,
                fmt::format("names {} lanes of tensor memory from {} on, but its warp reaches only {} to {}, "
                            "in aligned runs",
                            shape_->lanes, address.lane, quarter * kWarpSize, (quarter + 1) * kWarpSize - 1),
                "add (warp % 4 * 32) << 16 to the address");
    }
    TensorMemory& memory = warp.block.tensor_memory;
    const TensorAccess access{kind_, warp.stamp(kAllLanes, kind_ == Kind::store),
                              enqueue(warp, warp.tensor_transfers[kind_ == Kind::store ? 1 : 0])};
    TensorArea area{lane_range(address.lane / kStripLanes, shape_->lanes / kStripLanes), address.column,
                    width_};
    bool has_undefined = false;
    for (int half = 0; half < (second_half_ != 0 ? 2 : 1); ++half, area.column += second_half_) {
      memory.visit(warp, area, access);
      has_undefined |= warp.is_checked && memory.undefined_lanes(area) != TensorLanes{};
    }
    return {cell_index(address.lane, address.column), has_undefined};
  }

  /// Calls `visit(lane, cell, flags, bits)` for each cell behind a register: `flags` has the cell's bit of
  /// `TensorMemory::defined`, and `bits` is its part of the register.
  template <typename Visit>
  void for_each_cell(Warp& warp, uint32_t start, Visit visit) const {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      for (uint32_t half = 0; half < (is_packed_ ? 2 : 1); ++half) {
        const uint32_t cell = start + thread_cells_[lane] + half * kTensorLanes;
        visit(lane, cell, warp.block.tensor_memory.defined[cell / kTensorLanes][cell / kWarpSize % kQuarters],
              is_packed_ ? 0xffffU << 16 * half : ~0U);
      }
    }
  }

  void mark_undefined(Warp& warp, Register result, uint32_t start) const {
    for_each_cell(warp, start, [&](int lane, uint32_t cell, LaneMask flags, uint32_t bits) {
      if ((flags & lane_bit(cell % kWarpSize)) != 0) return;
      warp.register_state.mark_loaded(result, lane_bit(lane), warp.pc, warp.block.tensor_memory.region, cell,
                                      bits);
    });
  }

  /// A cell that is partly defined counts as defined, since a product may use just one byte of scales.
  void define_cells(Warp& warp, Register source, uint32_t start) const {
    const LaneMask suspects = warp.register_state.undefined(source);
    for_each_cell(warp, start, [&](int lane, uint32_t cell, LaneMask& flags, uint32_t bits) {
      const bool is_defined =
          (suspects & lane_bit(lane)) == 0 || (~warp.register_state.undefined_bits(source, lane) & bits) != 0;
      flags = is_defined ? flags | lane_bit(cell % kWarpSize) : flags & ~lane_bit(cell % kWarpSize);
    });
  }

  Kind kind_;
  const FragmentShape* shape_;
  bool is_packed_;
  uint32_t width_;
  /// The columns between the accesses of the two half warps of `.16x32bx2`.
  uint32_t second_half_ = 0;
  TensorPointer pointer_;
  std::vector<Register> registers_;
  PerLane<uint32_t> thread_cells_;
  std::vector<uint32_t> register_cells_;
};

/// The manual respects a dependency through the registers of a load, so they get their values at once.
void decode_ld(Decoder& decoder) {
  decoder.instruction().reads_memory = true;
  perform_as_warp(decoder, [fragment = Fragment(decoder, Kind::load)](Warp& warp) { fragment.load(warp); });
}

void decode_st(Decoder& decoder) {
  perform_as_warp(decoder, [fragment = Fragment(decoder, Kind::store)](Warp& warp) { fragment.store(warp); });
}

void decode_wait(Decoder& decoder, size_t transfer) {
  perform_as_warp(decoder, [transfer](Warp& warp) {
    const TensorQueue& queue = warp.tensor_transfers[transfer];
    if (warp.is_checked && queue.count > 0) warp.order.learn(kAllLanes, queue.agent, queue.count);
  });
}

void decode_fence(Decoder& decoder, void (WarpOrder::*fence)(LaneMask)) {
  prepare(decoder);
  decoder.perform([fence](Warp& warp, LaneMask lanes) {
    if (warp.is_checked) (warp.order.*fence)(lanes);
  });
}

struct CopyShape {
  std::string_view name;
  std::string_view multicast;
  MatrixTile::Shape source;
  /// Which 32 rows of the source each quarter of the lanes gets.
  std::array<uint32_t, kQuarters> parts;
};

constexpr auto kCopyShapes = std::to_array<CopyShape>({
    {"128x256b", "", {128, 32}, {0, 1, 2, 3}},
    {"128x128b", "", {128, 16}, {0, 1, 2, 3}},
    {"64x128b", "warpx2::02_13", {64, 16}, {0, 1, 0, 1}},
    {"64x128b", "warpx2::01_23", {64, 16}, {0, 0, 1, 1}},
    {"32x128b", "warpx4", {32, 16}, {0, 0, 0, 0}},
});

void start_copy(const QueuedOperation& operation, Block& block, const CopyShape& shape, TensorAddress address,
                uint64_t descriptor, int padded_bits) {
  if (address.lane != 0)
    operation.reject(fmt::format("copies to lane {} of tensor memory, not to lane 0", address.lane));
  const TensorArea area{.column = address.column,
                        .width = static_cast<uint32_t>(shape.source.line_bytes / 4)};
  const auto tile = operation.tile(block, descriptor, shape.source);
  const MatrixTile::Lines undefined = operation.read(*tile, padded_bits);
  operation.visit(block, area, Kind::copy);
  for (uint32_t quarter = 0; quarter < kQuarters; ++quarter) {
    const LaneMask lanes = ~MatrixTile::warp_of(undefined, shape.parts[quarter] * kWarpSize);
    for (uint32_t word = 0; word < area.width; ++word)
      block.tensor_memory.defined[area.column + word][quarter] = lanes;
  }
  block.cluster.defer([&block, &shape, area, tile, padded_bits] {
    std::array<uint32_t, 8 * kTensorLanes> words;
    tile->read_words(block.shared_memory.data(), padded_bits, words.data(), kTensorLanes);
    for (uint32_t word = 0; word < area.width; ++word) {
      for (uint32_t quarter = 0; quarter < kQuarters; ++quarter) {
        std::copy_n(&words[cell_index(shape.parts[quarter] * kWarpSize, word)], kWarpSize,
                    block.tensor_memory.column(area.column + word) + quarter * kWarpSize);
      }
    }
  });
}

void decode_cp(Decoder& decoder) {
  const int block_count = take_block_count(decoder);
  const std::string_view multicast = decoder.take_starting("warpx");
  const auto* shape = std::find_if(kCopyShapes.begin(), kCopyShapes.end(), [&](const CopyShape& known) {
    return known.multicast == multicast && decoder.take(known.name);
  });
  if (shape == kCopyShapes.end()) decoder.unsupported();
  const int padded_bits =
      decoder.take("b8x16") ? 4 + 2 * decoder.require_one_of({"b4x16_p64", "b6x16_p32"}) : 0;
  const TensorPointer target(decoder);
  const Register descriptor = decoder.demand(type_named("b64"));
  perform_queued(decoder, block_count, [=](const QueuedOperation& operation) {
    for (Block* block : operation.blocks()) {
      start_copy(operation, *block, *shape, TensorAddress(target.bits(operation.warp, operation.lane)),
                 operation.warp.read(descriptor, operation.lane), padded_bits);
    }
  });
}

uint64_t commit_address(Warp& warp, int lane, const Address& address) {
  const uint64_t generic = generic_address(warp, address, lane);
  if (generic >> 32 != 0) return generic;
  if (warp.is_checked) {
    warp.launch.bend(Bend::shared_address_as_generic, [&] {
      return warp.fault(FaultKind::illegal, lane_bit(lane),
                        "gives a shared address where a generic one belongs", "say .shared::cluster");
    });
  }
  return kSharedWindow + generic;
}

void commit(const QueuedOperation& operation, const Address& address, const std::optional<Register>& mask) {
  Warp& warp = operation.warp;
  const LaneMask thread = lane_bit(operation.lane);
  const Stamp stamp = operation.completion();
  const auto released = std::make_shared<Clock>();
  if (warp.is_checked) {
    warp.order.fence_before_sync(thread);
    warp.order.release(thread, *released, Carry::everything);
    released->executed.raise({stamp.unit, stamp.lanes}, stamp.time);
  }
  const uint64_t generic = commit_address(warp, operation.lane, address);
  for (int rank : multicast_ranks(warp, operation.lane, mask)) {
    MBarrier* barrier = use_barrier_later(warp, operation.lane, in_block(generic, rank), stamp);
    if (barrier == nullptr) return;
    if (warp.is_checked) barrier->place.region->owner->must_outlive(stamp);
    warp.block.cluster.defer([barrier, released, &graph = warp.launch.releases, pc = warp.pc] {
      if (!barrier->is_valid) return;  // The checks have reported the `mbarrier.inval`.
      barrier->gathering[0].join(*released, Carry::everything, graph);
      barrier->arrive(1, pc);
    });
  }
}

void decode_commit(Decoder& decoder) {
  const int block_count = take_block_count(decoder);
  const Address address =
      decoder.address(decoder.take("shared::cluster") ? Space::shared_cluster : Space::generic);
  std::optional<Register> mask;
  if (decoder.take("multicast::cluster")) mask = decoder.demand(type_named("b16"));
  decoder.instruction().synchronizes = decoder.instruction().is_commit = true;
  perform_queued(decoder, block_count,
                 [=](const QueuedOperation& operation) { commit(operation, address, mask); });
}

}  // namespace

int take_block_count(Decoder& decoder) {
  const int count = decoder.require_one_of({"cta_group::1", "cta_group::2"}) + 1;
  const int others = std::exchange(decoder.builder().code().tensor_core_blocks, count);
  if (others != 0 && others != count)
    decoder.fail(fmt::format("the kernel's other tcgen05 instructions say .cta_group::{}, and all must agree",
                             others));
  return count;
}

uint32_t TensorPointer::bits(const Warp& warp, int lane) const {
  return warp.read32(address.base, lane) + address.offset;
}

QueuedOperation::QueuedOperation(Warp& issuer, int issuing_lane, int block_count)
    : warp(issuer),
      lane(issuing_lane),
      blocks_{&warp.block},
      block_count_(block_count),
      completion_(enqueue(warp, warp.tensor_operations[lane])) {
  if (block_count == 1) return;
  Block& peer = peer_of(warp, lane_bit(lane));
  if (peer.live_warps == 0) throw early_exit_fault(peer, warp.stamp(lane_bit(lane), false));
  blocks_[peer.id.rank % 2] = &peer;
  blocks_[warp.block.id.rank % 2] = &warp.block;
}

void QueuedOperation::visit(Block& block, const TensorArea& area, Kind kind, uint64_t product) const {
  block.tensor_memory.visit(warp, area,
                            {kind, warp.stamp(lane_bit(lane), kind != Kind::operand), completion_, product});
}

std::shared_ptr<const MatrixTile> QueuedOperation::tile(Block& block, uint64_t descriptor,
                                                        const MatrixTile::Shape& shape) const {
  constexpr uint64_t kFixedBits = uint64_t{0x1ff1c0} << 40;
  constexpr uint64_t kFixedValue = uint64_t{1} << 46;
  const auto refuse = [&](const char* rule) {
    reject(fmt::format("uses the descriptor {:#018x}, {}", descriptor, rule));
  };
  if ((descriptor & kFixedBits) != kFixedValue)
    refuse("whose bits 46 to 48 must be 1, and 52 to 60 must be 0");
  const uint64_t swizzle = descriptor >> 61;
  if (swizzle % 2 == 1 && swizzle != 1) refuse("whose swizzle is unknown");
  if ((swizzle == 1) != (shape.transposed_bytes == 4))
    refuse("but the swizzle with 32-byte atoms is for transposed tf32, which takes no other");
  return MatrixTile::of(warp, lane, block, descriptor, shape);
}

MatrixTile::Lines QueuedOperation::read(const MatrixTile& tile, int padded_bits) const {
  if (!warp.is_checked) return {};
  Stamp stamp = completion_;
  stamp.in_async_proxy = true;
  Accessor accessor(warp, *tile.region, stamp, lane_bit(lane));
  accessor.check_chunks(tile.footprint);
  accessor.record_chunks(tile.footprint);
  return accessor.saw_unwritten() ? tile.find_unwritten(padded_bits).lines : MatrixTile::Lines();
}

void QueuedOperation::reject(const std::string& deed, std::string fix) const {
  warp.fail(FaultKind::illegal, lane_bit(lane), deed, std::move(fix));
}

void perform_queued(Decoder& decoder, int block_count, std::function<void(const QueuedOperation&)> issue) {
  prepare(decoder);
  decoder.perform([block_count, issue = std::move(issue)](Warp& warp, LaneMask lanes) {
    for (int lane : each_bit(lanes)) issue(QueuedOperation(warp, lane, block_count));
  });
}

void add_tcgen05(InstructionSet& set) {
  set.add("tcgen05.alloc.b32", decode_alloc);
  set.add("tcgen05.dealloc.b32", decode_dealloc);
  set.add("tcgen05.relinquish_alloc_permit", decode_relinquish);
  set.add("tcgen05.ld.b32", decode_ld);
  set.add("tcgen05.st.b32", decode_st);
  set.add("tcgen05.wait::ld", [](Decoder& decoder) { decode_wait(decoder, 0); });
  set.add("tcgen05.wait::st", [](Decoder& decoder) { decode_wait(decoder, 1); });
  set.add("tcgen05.fence::before_thread_sync",
          [](Decoder& decoder) { decode_fence(decoder, &WarpOrder::fence_before_sync); });
  set.add("tcgen05.fence::after_thread_sync",
          [](Decoder& decoder) { decode_fence(decoder, &WarpOrder::fence_after_sync); });
  set.add("tcgen05.cp", decode_cp);
  set.add("tcgen05.commit.mbarrier::arrive::one.b64", decode_commit);
}

}  // namespace smalt::emulator
