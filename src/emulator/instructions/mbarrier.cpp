#include "emulator/instructions/mbarrier.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "emulator/checks/accessor.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

Place locate_barrier(Warp& warp, LaneMask lanes, uint64_t generic, Space space) {
  const Place place = locate(warp, first_lane(lanes), generic, space, {MBarrier::kBytes, MBarrier::kBytes});
  if (place.region->owner == nullptr)
    warp.fail(FaultKind::illegal, lanes, "names an mbarrier outside shared memory");
  return place;
}

MBarrier* barrier_at(const Place& place) {
  Block& owner = *place.region->owner;
  const uint64_t index = MBarrier::index_at(place);
  if (index >= owner.mbarrier_count) return nullptr;
  MBarrier& barrier = owner.mbarriers[index];
  return barrier.place.data() == place.data() && barrier.is_valid ? &barrier : nullptr;
}

void check_access(Warp& warp, const Place& place, Stamp stamp, LaneMask issuers = 0) {
  stamp.is_on_barrier = true;
  if (warp.is_checked)
    Accessor(warp, *place.region, stamp, issuers).visit_range(place.offset, MBarrier::kBytes);
}

MBarrier* use_barrier_at(Warp& warp, LaneMask lanes, const Place& place) {
  check_access(warp, place, warp.stamp(lanes, false));
  if (MBarrier* barrier = barrier_at(place)) return barrier;
  warp.launch.postpone(
      warp.fault(FaultKind::uninitialized, lanes,
                 fmt::format("finds no mbarrier at {}", place.region->describe(place.offset)),
                 "run mbarrier.init first, and neither invalidate nor overwrite it while in use"));
  warp.halt(lanes);
  return nullptr;
}

void require_local(const Warp& warp, LaneMask lanes, const Place& place) {
  if (place.region->owner == &warp.block) return;
  warp.fail(FaultKind::illegal, lanes, "does to another block's mbarrier what only that block may do");
}

/// Makes the instruction call `action` for each set of lanes that name one barrier.
void perform_on_barriers(Decoder& decoder, const Address& address,
                         std::function<void(Warp&, LaneMask, MBarrier&)> action) {
  decoder.instruction().synchronizes = true;
  decoder.perform([address, action = std::move(action)](Warp& warp, LaneMask lanes) {
    const Lanes& bases = warp.registers[address.base.slot];
    while (lanes != 0) {
      const int first = first_lane(lanes);
      const LaneMask alike = lanes_holding(bases, bases[first]);
      MBarrier* barrier =
          use_barrier(warp, alike & lanes, generic_address(warp, address, first), address.space);
      if (barrier != nullptr) action(warp, alike & lanes, *barrier);
      lanes &= ~alike;
    }
  });
}

Space take_barrier_space(Decoder& decoder) {
  decoder.take_type("b64");
  return decoder.take_space();
}

void initialize(Warp& warp, int lane, const Place& place, uint32_t count) {
  require_local(warp, lane_bit(lane), place);
  if (count == 0 || count > MBarrier::kMaxCount) {
    warp.fail(FaultKind::illegal, lane_bit(lane),
              fmt::format("expects {} arrivals, outside 1 to {}", count, MBarrier::kMaxCount));
  }
  Block& block = warp.block;
  uint64_t index = 0;
  while (index < block.mbarrier_count && block.mbarriers[index].place.data() != place.data()) ++index;
  if (index < block.mbarrier_count) block.mbarriers[index].check_intact();
  check_access(warp, place, warp.stamp(lane_bit(lane), true));
  if (warp.is_checked && barrier_at(place) != nullptr) {
    warp.launch.bend(Bend::live_barrier_initialized, [&] {
      return warp.fault(FaultKind::illegal, lane_bit(lane), "initialises an mbarrier that is still valid",
                        "run mbarrier.inval first");
    });
  }
  if (index == block.mbarriers.size()) block.mbarriers.emplace_back();
  MBarrier& barrier = block.mbarriers[index];
  if (index == block.mbarrier_count) {
    ++block.mbarrier_count;
    barrier.place = place;
    barrier.agent = {};
    barrier.copy_count = 0;
  }
  barrier.initialize(count);
  const uint64_t contents = MBarrier::kMark + index;
  std::memcpy(place.data(), &contents, sizeof(contents));
}

void decode_init(Decoder& decoder) {
  const Address address = decoder.address(take_barrier_space(decoder));
  const Register count = decoder.demand(type_named("u32"));
  decoder.perform([=](Warp& warp, LaneMask lanes) {
    for (int lane : each_bit(lanes)) {
      const Place place =
          locate_barrier(warp, lane_bit(lane), generic_address(warp, address, lane), address.space);
      initialize(warp, lane, place, warp.read32(count, lane));
    }
  });
}

void decode_inval(Decoder& decoder) {
  perform_on_barriers(decoder, decoder.address(take_barrier_space(decoder)),
                      [](Warp& warp, LaneMask lanes, MBarrier& barrier) {
                        require_local(warp, lanes, barrier.place);
                        check_access(warp, barrier.place, warp.stamp(lane_bit(first_lane(lanes)), true));
                        barrier.is_valid = false;
                        ++barrier.generation;
                      });
}

void decode_byte_count(Decoder& decoder, int sign) {
  decoder.take_ordering({});
  const Address address = decoder.address(take_barrier_space(decoder));
  const Register bytes = decoder.demand(type_named("u32"));
  perform_on_barriers(decoder, address, [=](Warp& warp, LaneMask lanes, MBarrier& barrier) {
    barrier.note_signal(warp, lanes);
    for (int lane : each_bit(lanes)) barrier.add_bytes(sign * int64_t{warp.read32(bytes, lane)}, warp.pc);
  });
}

void release_into(Warp& warp, LaneMask lanes, MBarrier& barrier, const Ordering& ordering) {
  WarpOrder& order = warp.order;
  const bool is_local = barrier.place.region->owner == &warp.block;
  const Scope needed = is_local ? Scope::block : Scope::cluster;
  Clock& for_wide_waits = barrier.gathering[is_local ? 0 : 1];
  if (!is_local) order.release(lanes, barrier.gathering[0], Carry::execution);
  if (ordering.releases && ordering.scope >= needed) {
    order.release(lanes, for_wide_waits, Carry::everything);
  } else if (is_local || order.has_fenced(lanes, needed)) {
    order.release_relaxed(lanes, for_wide_waits, needed);
  }
}

void decode_arrive(Decoder& decoder, bool drops, bool expects_bytes) {
  const bool must_not_complete = decoder.take("noComplete");
  const Ordering ordering = decoder.take_ordering({.scope = Scope::block, .releases = true});
  const Space space = take_barrier_space(decoder);
  const Register state = decoder.result(type_named("b64"));
  const Address address = decoder.address(space);
  const Register amount =
      decoder.operands_left() > 0 ? decoder.demand(type_named("u32")) : decoder.constant(1, 32);
  perform_on_barriers(decoder, address, [=](Warp& warp, LaneMask lanes, MBarrier& barrier) {
    if (state.slot != kSinkSlot) require_local(warp, lanes, barrier.place);
    if (warp.is_checked) release_into(warp, lanes, barrier, ordering);
    for (int lane : each_bit(lanes)) {
      const uint32_t count = expects_bytes ? 1 : warp.read32(amount, lane);
      const uint32_t phase = barrier.phase;
      if (expects_bytes) barrier.add_bytes(warp.read32(amount, lane), warp.pc);
      warp.write(state, lane, uint64_t{barrier.pending} << 32 | phase);
      if (drops) barrier.expected -= std::min(count, barrier.expected);
      barrier.arrive(count, warp.pc);
      if (must_not_complete && barrier.phase != phase)
        warp.fail(FaultKind::illegal, lane_bit(lane), "completes a phase with .noComplete");
    }
  });
}

void acquire_from(Warp& warp, LaneMask lanes, const MBarrier& barrier, const Ordering& ordering) {
  for (size_t reach = 0; reach < barrier.completed.size(); ++reach) {
    const Clock& clock = barrier.completed[reach];
    if (reach > 0 && clock.started_blocks == 0) continue;  // Nothing was ever released into it.
    if (ordering.acquires && (reach == 0 || ordering.scope >= Scope::cluster)) {
      warp.order.acquire(lanes, clock, Carry::everything);
    } else {
      warp.order.acquire_relaxed(lanes, clock);
    }
  }
}

/// A wait may name only the current phase or the one before.
void check_phase(Warp& warp, LaneMask lanes, const MBarrier& barrier, uint32_t phase, bool is_parity) {
  if (!is_parity && barrier.phase - phase > 1) {
    warp.fail(FaultKind::illegal, lanes,
              fmt::format("waits with a state from phase {} during {}", phase, barrier.describe()),
              "pass the state of an arrival in this phase or the one before");
  }
  if (!is_parity || phase <= 1) return;
  warp.launch.bend(Bend::wide_parity, [&] {
    return warp.fault(FaultKind::illegal, lanes, fmt::format("waits for the parity {}", phase),
                      "pass 0 or 1");
  });
}

/// A test that fails returns false, as the card's may, so a wait without a loop shows. Only when the same
/// lanes fail again are they suspended.
void decode_wait(Decoder& decoder) {
  // A state has the phase in its low bits, so both forms compare parities.
  const bool has_parity = decoder.take("parity");
  const Ordering ordering = decoder.take_ordering({.scope = Scope::block, .acquires = true});
  const Space space = take_barrier_space(decoder);
  const Register result = decoder.result(type_named("pred"));
  const Address address = decoder.address(space);
  const Register phase = decoder.demand(type_named("b32"));
  if (decoder.operands_left() > 0) decoder.next_operand();  // The time limit.
  perform_on_barriers(decoder, address, [=](Warp& warp, LaneMask lanes, MBarrier& barrier) {
    require_local(warp, lanes, barrier.place);
    const Lanes& phases = warp.registers[phase.slot];
    LaneMask passed = 0;
    for (LaneMask left = lanes; left != 0;) {
      const uint32_t named = phases[first_lane(left)];
      const LaneMask alike = lanes_holding(phases, named) & left;
      if (warp.is_checked) check_phase(warp, alike, barrier, named, has_parity);
      passed |= (named ^ barrier.phase) % 2 == 1 ? alike : 0;
      left &= ~alike;
    }
    const LaneMask failed = lanes & ~passed;
    const LaneMask suspended = failed & warp.failed_waits;
    warp.set_truth(result, lanes & ~suspended, passed);
    warp.failed_waits = (warp.failed_waits & ~lanes) | (failed & ~suspended);
    if (failed != 0) warp.polled_barrier = &barrier;
    if (suspended != 0) warp.suspend(suspended, barrier, Resume::retry_or_time_out);
    if (passed == 0) return;
    barrier.observed_phases = barrier.phase;
    warp.has_synchronized_since_budget = true;
    if (!warp.is_checked) return;
    barrier.note_wait(warp, passed);
    acquire_from(warp, passed, barrier, ordering);
  });
}

void decode_pending_count(Decoder& decoder) {
  decoder.result(type_named("u32"));
  decoder.source(decoder.take_type("b64"));
  decoder.compute([](const LaneSources& x) { return x[0] >> 32; });
}

void decode_cp_async_arrive(Decoder& decoder) {
  const bool adds_own_arrival = !decoder.take("noinc");
  perform_on_barriers(
      decoder, decoder.address(take_barrier_space(decoder)),
      [=](Warp& warp, LaneMask lanes, MBarrier& barrier) {
        require_local(warp, lanes, barrier.place);
        barrier.note_signal(warp, lanes);
        if (adds_own_arrival) barrier.pending += std::popcount(lanes);
        warp.block.cluster.defer([&warp, &barrier, lanes, last = warp.copies.last(), pc = warp.pc] {
          barrier.require_valid(pc);
          warp.copies.land(lanes, last);
          for (Times* times : {&barrier.gathering[0].executed, &barrier.gathering[0].visible}) {
            if (warp.is_checked) times->raise(warp.order.copy_queues(lanes), last);
          }
          for (int count = std::popcount(lanes); count > 0; --count) barrier.arrive(1, pc);
        });
      });
}

}  // namespace

MBarrier* use_barrier(Warp& warp, LaneMask lanes, uint64_t generic, Space space) {
  return use_barrier_at(warp, lanes, locate_barrier(warp, lanes, generic, space));
}

MBarrier* use_barrier_later(Warp& warp, int lane, uint64_t generic, const Stamp& stamp) {
  const Place place = locate_barrier(warp, lane_bit(lane), generic, Space::shared_cluster);
  MBarrier* barrier = barrier_at(place);
  if (barrier == nullptr) return use_barrier_at(warp, lane_bit(lane), place);
  check_access(warp, place, stamp, lane_bit(lane));
  return barrier;
}

std::vector<int> multicast_ranks(const Warp& warp, int lane, const std::optional<Register>& mask_operand) {
  if (!mask_operand) return {kAsAddressed};
  const uint32_t mask = warp.read32(*mask_operand, lane) & 0xffff;
  const size_t blocks = warp.block.cluster.blocks.size();
  if (mask >> blocks != 0) {
    warp.fail(FaultKind::illegal, lane_bit(lane),
              fmt::format("multicasts with the mask {:#x} in a cluster of {}", mask, blocks));
  }
  std::vector<int> ranks;
  for (int rank : each_bit(mask))
    ranks.insert(rank == warp.block.id.rank ? ranks.begin() : ranks.end(), rank);
  return ranks;
}

TrackedCopy::TrackedCopy(Warp& warp, int lane, uint64_t generic, Space space) : warp_(warp) {
  const Place place = locate_barrier(warp, lane_bit(lane), generic, space);
  barrier_ = barrier_at(place);
  if (barrier_ == nullptr) {
    use_barrier_at(warp, lane_bit(lane), place);
    return;
  }
  if (barrier_->agent.lanes == 0) barrier_->agent = warp.block.cluster.new_agent();
  number_ = ++barrier_->copy_count;
  check_access(warp, place, stamp(false, false), lane_bit(lane));
  barrier_->note_signal(warp, lane_bit(lane));
}

Stamp TrackedCopy::stamp(bool is_write, bool in_async_proxy) const {
  Stamp access = warp_.stamp(barrier_->agent, number_, is_write);
  access.in_async_proxy = in_async_proxy;
  return access;
}

void TrackedCopy::launch(uint32_t bytes, std::function<void()> move, const Stamp& map_read) const {
  warp_.block.cluster.defer([&barrier = *barrier_, number = number_, bytes, pc = warp_.pc, map_read,
                             move = std::move(move), is_checked = warp_.is_checked] {
    barrier.require_valid(pc);
    move();
    if (is_checked) barrier.gathering[0].executed.raise(barrier.agent, number);
    if (is_checked) barrier.gathering[0].visible.raise(barrier.agent, number);
    if (map_read.time != 0)
      barrier.gathering[0].executed.raise({map_read.unit, map_read.lanes}, map_read.time);
    barrier.add_bytes(-int64_t{bytes}, pc);
  });
}

void add_mbarriers(InstructionSet& set) {
  set.add("mbarrier.init", decode_init);
  set.add("mbarrier.inval", decode_inval);
  set.add("mbarrier.expect_tx", [](Decoder& decoder) { decode_byte_count(decoder, 1); });
  set.add("mbarrier.complete_tx", [](Decoder& decoder) { decode_byte_count(decoder, -1); });
  for (std::string_view form : {"mbarrier.arrive", "mbarrier.arrive.expect_tx", "mbarrier.arrive_drop",
                                "mbarrier.arrive_drop.expect_tx"}) {
    set.add(form, [form](Decoder& decoder) {
      decode_arrive(decoder, form.find("drop") != std::string_view::npos, form.ends_with("expect_tx"));
    });
  }
  set.add("mbarrier.test_wait", decode_wait);
  set.add("mbarrier.try_wait", decode_wait);
  set.add("mbarrier.pending_count", decode_pending_count);
  set.add("cp.async.mbarrier.arrive", decode_cp_async_arrive);
}

}  // namespace smalt::emulator
