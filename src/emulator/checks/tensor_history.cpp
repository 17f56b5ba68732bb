#include "emulator/checks/tensor_history.h"

#include <fmt/core.h>

#include "emulator/checks/reports.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

using Kind = TensorAccess::Kind;

bool share_queue(const TensorAccess& one, const TensorAccess& other) {
  return one.completion.unit == other.completion.unit && one.completion.lanes == other.completion.lanes;
}

/// The manual's "Pipelined tcgen05 Instructions", which run in the order of their issue.
bool are_pipelined(const TensorAccess& earlier, const TensorAccess& later) {
  if (earlier.kind == Kind::copy) return later.kind == Kind::operand || later.kind == Kind::accumulator;
  return earlier.kind == Kind::accumulator && later.kind == Kind::accumulator &&
         earlier.product == later.product;
}

/// The lanes of a load or store go together, so any of them speaks for it.
bool knows(const Times& times, const Stamp& stamp) {
  return (times.reaching(stamp.unit, stamp.time) & stamp.lanes) != 0;
}

/// Two accesses to the same cells, of which one is a write.
struct Overlap {
  Fault fault(FaultKind kind, const char* problem, std::string fix) const {
    size_t column = 0;
    while (!columns[column]) ++column;
    const std::string place = owner.tensor_memory.region.describe(cell_index(strip * kStripLanes, column));
    return {kind, warp.code.place(warp.pc),
            fmt::format("{} to {}{}{}", problem, place, describe_access(warp.launch, earlier.issue),
                        describe_access(warp.launch, later.issue)),
            std::move(fix)};
  }

  Fault race(std::string fix) const {
    return fault(FaultKind::race, "nothing orders two accesses", std::move(fix));
  }

  /// For an earlier access that is not known to be over. `has_begun` says that it is known to have been
  /// issued.
  void report_unfinished(bool has_begun) const {
    const std::string wait = way_to_wait(warp.code, earlier.issue);
    const bool is_same_warp = earlier.issue.unit == later.issue.unit;
    if (earlier.kind == Kind::load &&
        (later.kind == Kind::store ? is_same_warp
                                   : later.kind == Kind::deallocation && (has_begun || is_same_warp))) {
      warp.launch.bend(Bend::unawaited_load, [&] { return race(wait); });
    } else if (earlier.kind == Kind::deallocation || later.kind == Kind::deallocation) {
      const TensorAccess& freeing = earlier.kind == Kind::deallocation ? earlier : later;
      if (warp.launch.block_of(freeing.issue).rank == owner.id.rank) {
        throw race("wait for every access to finish, and pass a barrier, before tcgen05.dealloc");
      }
      warp.launch.bend(Bend::unsynchronized_deallocation, [&] {
        return race("put barrier.cluster between the pair's last accesses and tcgen05.dealloc");
      });
    } else if (!earlier.is_by_warp() && share_queue(earlier, later)) {
      warp.launch.bend(Bend::unpipelined_operations, [&] {
        return race(
            "only a copy and then a product, or products of one accumulator and shape, run in order; " +
            wait);
      });
    } else {
      // Which of the two ran first is an accident, so the advice covers both intentions.
      const std::string other = way_to_wait(warp.code, later.issue);
      throw race(is_same_warp || other == wait
                     ? wait
                     : wait + "; or if the second is meant to come first, " + other);
    }
  }

  void check(const WarpOrder::View& view) const {
    const bool is_pipelined = are_pipelined(earlier, later);
    if (is_pipelined && share_queue(earlier, later)) return;
    const bool is_same_warp = earlier.issue.unit == later.issue.unit;
    if (earlier.kind == Kind::deallocation && (is_same_warp || later.kind == Kind::deallocation)) return;
    const Stamp& needed = is_pipelined ? earlier.issue : earlier.completion;
    if (!knows(view.clock.executed, needed)) {
      // The fences are not followed through flags in memory.
      if ((warp.order.known_lanes(view, needed, Link::executed) & needed.lanes) == 0)
        report_unfinished(knows(view.clock.executed, earlier.issue));
      return;
    }
    const bool is_synchronous = earlier.kind == Kind::deallocation || later.kind == Kind::deallocation;
    if (is_synchronous || (is_same_warp && earlier.is_by_warp()) || knows(view.tensor_ready, earlier.issue))
      return;
    warp.launch.bend(Bend::unfenced_tensor_memory, [&] {
      return fault(FaultKind::unordered, "no tcgen05.fence lies between two accesses",
                   knows(view.clock.tensor_fenced, earlier.issue)
                       ? "run tcgen05.fence::after_thread_sync between the barrier and the second"
                       : "run tcgen05.fence::before_thread_sync between the first and the barrier, and "
                         "tcgen05.fence::after_thread_sync after the barrier");
    });
  }

  Warp& warp;
  const Block& owner;
  uint32_t strip;
  std::bitset<kTensorColumns> columns;
  const TensorAccess& earlier;
  const TensorAccess& later;
};

}  // namespace

void TensorHistory::forget(const TensorArea& area) {
  const auto others = ~area.columns();
  for (int strip : each_bit(area.strips)) {
    for (Record& record : records_[strip]) record.columns &= others;
    std::erase_if(records_[strip], [](const Record& record) { return record.columns.none(); });
  }
}

void TensorHistory::visit(Warp& warp, const TensorArea& area, const TensorAccess& access) {
  const auto columns = area.columns();
  for (int strip : each_bit(area.strips)) {
    std::vector<Record>& records = records_[strip];
    for (Record& record : records) {
      const Overlap overlap{warp,          owner_, static_cast<uint32_t>(strip), record.columns & columns,
                            record.access, access};
      if (overlap.columns.none()) continue;
      for (const WarpOrder::View& view : warp.order.views()) {
        if ((view.lanes & access.issue.lanes) != 0 && (access.is_write() || record.access.is_write()))
          overlap.check(view);
      }
      // Each block of a pair checks its own accesses when it frees the columns, so those have to stay.
      const bool is_superseded = access.is_write()
                                     ? access.kind != Kind::deallocation
                                     : !record.access.is_write() && share_queue(record.access, access);
      if (is_superseded) record.columns &= ~columns;
    }
    std::erase_if(records, [](const Record& record) { return record.columns.none(); });
    records.push_back({columns, access});
  }
}

}  // namespace smalt::emulator
