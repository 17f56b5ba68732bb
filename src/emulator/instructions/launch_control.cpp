// `clusterlaunchcontrol`: a running cluster takes over the work of one that has not started.

#include <fmt/core.h>

#include <cstring>

#include "emulator/checks/accessor.h"
#include "emulator/decode/builder.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/instructions/mbarrier.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

/// The position of the cancelled cluster's first block, and then `kCancelled`. The card's is opaque.
using Response = std::array<uint32_t, 4>;
constexpr uint32_t kCancelled = 0x636c63;

Response cancel_next(Warp& warp, int lane) {
  if (warp.block.has_seen_failed_cancel) {
    warp.fail(FaultKind::illegal, lane_bit(lane),
              "tries to cancel a cluster after its block has seen that fail",
              "leave the loop at the first request that fails");
  }
  const std::optional<uint32_t> cluster = warp.launch.cancel_cluster();
  if (!cluster) return {};
  warp.block.cluster.iterations = 0;  // The limit is for the work of one cluster.
  const Dim3 position = warp.launch.position_of({*cluster, 0});
  return {position[0], position[1], position[2], kCancelled};
}

/// The manual's example has a proxy fence between the reads of one response and the request for the next.
void check_write(Warp& warp, int lane, const Place& place, const Stamp& write) {
  const std::vector<Stamp> reads = recorded_accesses(place, sizeof(Response), false);
  Accessor(warp, *place.region, write, lane_bit(lane)).visit_range(place.offset, sizeof(Response));
  for (const Stamp& read : reads) {
    if (read.in_async_proxy || (read.lanes & ~warp.order.known_lanes(lane, read, Link::proxied_read)) == 0)
      continue;
    warp.launch.bend(Bend::unfenced_response, [&] {
      return warp.fault(FaultKind::unordered, lane_bit(lane),
                        fmt::format("asks for a response at {} with no proxy fence after an ordinary read{}",
                                    place.region->describe(place.offset), describe_access(warp.launch, read)),
                        "have each reader run fence.proxy.async after the read and before the barrier");
    });
  }
}

void decode_try_cancel(Decoder& decoder) {
  decoder.require_architecture(100);
  decoder.builder().code().has_try_cancel = true;
  const bool multicasts = decoder.take("multicast::cluster::all");
  const Space space = decoder.take("shared::cta") ? Space::shared : Space::generic;
  const Address target = decoder.address(space);
  const Address barrier = decoder.address(space);
  decoder.instruction().is_asynchronous = decoder.instruction().synchronizes = true;
  decoder.perform([=](Warp& warp, LaneMask lanes) {
    for (int lane : each_bit(lanes)) {
      constexpr Request kRequest{sizeof(Response), sizeof(Response), true};
      if (locate(warp, lane, target, kRequest).region->owner != &warp.block)
        warp.fail(FaultKind::illegal, lane_bit(lane), "wants the response outside its shared memory");
      const Response response = cancel_next(warp, lane);
      for (const Block& block : warp.block.cluster.blocks) {
        if (!multicasts && &block != &warp.block) continue;
        const auto there = [&](const Address& address) {
          return in_block(generic_address(warp, address, lane), block.id.rank);
        };
        const Place place = locate(warp, lane, there(target), Space::shared_cluster, kRequest);
        const TrackedCopy copy(warp, lane, there(barrier), Space::shared_cluster);
        if (!copy) break;
        check_write(warp, lane, place, copy.stamp(true, true));
        copy.launch(sizeof(response), [=] { std::memcpy(place.data(), response.data(), sizeof(response)); });
      }
    }
  });
}

/// Makes the instruction call `answer` with each lane's response, which is its last operand.
void perform_query(Decoder& decoder, std::function<void(Warp&, int lane, const Response&)> answer) {
  decoder.require_architecture(100);
  const std::array<Register, 2> halves = decoder.halves(decoder.next_operand());
  decoder.instruction().demands.assign(halves.begin(), halves.end());
  decoder.perform([halves, answer = std::move(answer)](Warp& warp, LaneMask lanes) {
    for (int lane : each_bit(lanes))
      answer(warp, lane,
             std::bit_cast<Response>(std::array{warp.read(halves[0], lane), warp.read(halves[1], lane)}));
  });
}

void decode_is_canceled(Decoder& decoder) {
  const Register result = decoder.result(type_named("pred"));
  perform_query(decoder, [result](Warp& warp, int lane, const Response& response) {
    warp.write(result, lane, response.back() == kCancelled ? 1 : 0);
    warp.block.has_seen_failed_cancel |= response.back() != kCancelled;
  });
}

void decode_position(Decoder& decoder, size_t first_axis, size_t count) {
  const std::vector<Register> results = decoder.results(type_named("b32"), count);
  perform_query(decoder, [=](Warp& warp, int lane, const Response& response) {
    if (response.back() != kCancelled && warp.is_checked) {
      warp.launch.bend(Bend::position_of_failed_cancel, [&] {
        return warp.fault(FaultKind::illegal, lane_bit(lane),
                          "asks for the position of a cluster that was not cancelled",
                          "guard it with the result of .is_canceled");
      });
    }
    for (size_t index = 0; index < count; ++index)
      warp.write(results[index], lane, response[first_axis + index]);
  });
}

}  // namespace

void add_launch_control(InstructionSet& set) {
  set.add("clusterlaunchcontrol.try_cancel.async.mbarrier::complete_tx::bytes.b128", decode_try_cancel);
  set.add("clusterlaunchcontrol.query_cancel.is_canceled.pred.b128", decode_is_canceled);
  set.add("clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128",
          [](Decoder& decoder) { decode_position(decoder, 0, 4); });
  size_t axis = 0;
  for (std::string_view form : {"clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128",
                                "clusterlaunchcontrol.query_cancel.get_first_ctaid::y.b32.b128",
                                "clusterlaunchcontrol.query_cancel.get_first_ctaid::z.b32.b128"}) {
    set.add(form, [axis = axis++](Decoder& decoder) { decode_position(decoder, axis, 1); });
  }
}

}  // namespace smalt::emulator
