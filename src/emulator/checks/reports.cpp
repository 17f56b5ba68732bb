#include "emulator/checks/reports.h"

#include <fmt/core.h>

#include <algorithm>

#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

constexpr const char* kExitFix =
    "end every block with barrier.cluster.arrive and barrier.cluster.wait, after its last use of another";

std::string describe_both(const Conflict& conflict) {
  const Warp& warp = conflict.warp;
  Stamp later = conflict.later;
  later.unit = warp.order.stamp(0).unit;
  if (conflict.issuers != 0) later.lanes = conflict.issuers;
  return describe_access(warp.launch, conflict.earlier) + describe_access(warp.launch, later);
}

std::string describe_place(const Conflict& conflict) {
  const Block* owner = conflict.region.owner;
  const Region& region = owner != nullptr ? owner->region_near(conflict.position) : conflict.region;
  return region.describe(conflict.position - region.shadow_offset);
}

/// What would order a later access after the earlier one.
std::string missing_order(const Conflict& conflict) {
  const Warp& warp = conflict.warp;
  const Stamp& earlier = conflict.earlier;
  if (std::string wait = way_to_wait(warp.code, earlier); !wait.empty()) return wait;
  if (earlier.is_strong && conflict.later.is_strong)
    return "give both accesses a scope that includes the other";
  const BlockId other = warp.launch.block_of(earlier);
  if (other.cluster != warp.block.id.cluster) {
    return "make both accesses atomic, or release and acquire a flag at .gpu scope between them";
  }
  if (other.rank != warp.block.id.rank) {
    return "put barrier.cluster between them, or an mbarrier with .cluster scope on both sides";
  }
  return warp.order.is_own(earlier)
             ? "put bar.sync between them, or bar.warp.sync if only this warp takes part"
             : "put bar.sync or an mbarrier between them";
}

/// Lanes at one instruction that wait for the same thing.
struct Waiter {
  const Block* block;
  uint32_t pc;
  std::string reason;
  std::vector<std::pair<uint32_t, uint32_t>> thread_ranges;

  void add(uint32_t thread) {
    if (thread_ranges.empty() || thread_ranges.back().second + 1 != thread)
      thread_ranges.emplace_back(thread, thread);
    thread_ranges.back().second = thread;
  }

  std::string threads() const {
    std::string text;
    for (const auto& [first, last] : thread_ranges) {
      text += fmt::format("{}{}{}", text.empty() ? "" : ", ", first,
                          first == last ? "" : fmt::format("-{}", last));
    }
    return text;
  }
};

std::string reason_for(const Warp& warp, const Path& path) {
  if (path.state == Path::State::converging) return "waits for other lanes of its warp, which went elsewhere";
  if (path.state == Path::State::waiting) return "waits for " + path.signal->describe();
  if (const MBarrier* barrier = warp.polled_barrier;
      barrier != nullptr && (warp.failed_waits & path.lanes) != 0) {
    return "waits for " + barrier->describe();
  }
  return "spins in a loop";
}

std::vector<Waiter> find_waiters(const Cluster& cluster) {
  std::vector<Waiter> waiters;
  for (const Block& block : cluster.blocks) {
    for (const Warp& warp : block.warps) {
      for (const Path& path : warp.paths) {
        Waiter waiter{&block, path.stopped_at, reason_for(warp, path)};
        auto same = std::find_if(waiters.begin(), waiters.end(), [&](const Waiter& other) {
          return other.block == &block && other.pc == waiter.pc && other.reason == waiter.reason;
        });
        if (same == waiters.end()) same = waiters.insert(same, std::move(waiter));
        for (int lane : each_bit(path.lanes)) same->add(warp.index * kWarpSize + lane);
      }
    }
  }
  return waiters;
}

}  // namespace

std::string describe_access(const Launch& launch, const Stamp& stamp) {
  const char* verb = stamp.is_write ? "write" : (stamp.is_on_barrier ? "use" : "read");
  return fmt::format("\n  {} by {}: {}", verb, launch.name_agent(stamp), launch.code.describe(stamp.pc));
}

std::string way_to_wait(const Code& code, const Stamp& access) {
  const std::string_view opcode = code.instructions[access.pc].opcode;
  if (opcode.starts_with("wgmma")) {
    return "let wgmma.wait_group cover the product, and only then tell the writer, through a barrier";
  }
  if (opcode.starts_with("tcgen05.ld") || opcode.starts_with("tcgen05.st"))
    return fmt::format("run tcgen05.wait::{} after the access, and pass a barrier if another warp comes next",
                       opcode.substr(8, 2));
  if (opcode.starts_with("tcgen05.mma") || opcode.starts_with("tcgen05.cp"))
    return "have the operation's thread run tcgen05.commit after it, and wait for that mbarrier";
  if (code.instructions[access.pc].is_commit)
    return "wait for the mbarrier of this commit, or of a later one by its thread";
  if (opcode.find("bulk_group") != std::string_view::npos) {
    return fmt::format(
        "have the copy's thread commit it and run cp.async.bulk.wait_group{}, then pass a barrier",
        access.is_write ? " without .read" : ".read");
  }
  if (opcode.find("complete_tx::bytes") != std::string_view::npos) {
    return "wait for the phase of the mbarrier that counts all of the copy's bytes";
  }
  return opcode.starts_with("cp.async.c")
             ? "have the copy's thread commit it and run cp.async.wait_group, then pass a barrier"
             : "";
}

Fault race_fault(const Conflict& conflict) {
  const Warp& warp = conflict.warp;
  const std::string place = warp.code.place(warp.pc);
  const auto is_init = [&](const Stamp& stamp) {
    return warp.code.instructions[stamp.pc].opcode.starts_with("mbarrier.init");
  };
  const bool is_on_barrier = conflict.earlier.is_on_barrier && conflict.later.is_on_barrier;
  if (is_on_barrier && (is_init(conflict.earlier) || is_init(conflict.later)) &&
      warp.block.cluster.blocks.size() > 1) {
    return {FaultKind::unordered, place,
            fmt::format("the mbarrier at {} is used without being ordered after its initialisation{}",
                        describe_place(conflict), describe_both(conflict)),
            "follow mbarrier.init with fence.mbarrier_init, barrier.cluster.arrive and barrier.cluster.wait"};
  }
  // Which of the two ran first is an accident, so the advice covers both intentions.
  std::string fix = missing_order(conflict);
  if (const std::string wait = way_to_wait(warp.code, conflict.later); !wait.empty() && wait != fix) {
    fix += "; or if the second is meant to come first, " + wait;
  }
  return {
      FaultKind::race, place,
      fmt::format("nothing orders two accesses to {}{}", describe_place(conflict), describe_both(conflict)),
      fix};
}

Fault proxy_fault(const Conflict& conflict) {
  return {FaultKind::unordered, conflict.warp.code.place(conflict.warp.pc),
          fmt::format("the async proxy accesses {} with no proxy fence after an ordinary write{}",
                      describe_place(conflict), describe_both(conflict)),
          "have the writer run fence.proxy.async after the write and before the barrier"};
}

void check_block_is_running(const Warp& warp, const Block& owner, const Stamp& access, LaneMask lanes) {
  if (owner.live_warps == 0) throw early_exit_fault(owner, access);
  for (const WarpOrder::View& view : warp.order.views()) {
    if ((view.lanes & lanes) == 0 || (view.clock.started_blocks >> owner.id.rank & 1) != 0) continue;
    warp.fail(FaultKind::unordered, view.lanes & lanes,
              fmt::format("uses the shared memory of {}, which may not have started", owner.name()),
              "begin every block with barrier.cluster.arrive and barrier.cluster.wait");
  }
}

Fault early_exit_fault(const Block& owner, const Stamp& access) {
  const Launch& launch = owner.cluster.launch;
  const std::string place = launch.code.place(access.pc);
  const std::string details = describe_access(launch, access);
  if (access.is_on_barrier && access.unit < launch.first_free_unit) {
    return {FaultKind::unordered, place,
            fmt::format("{} may exit in a race with another block's use of its mbarrier{}", owner.name(),
                        details),
            kExitFix};
  }
  const std::string& opcode = launch.code.instructions[access.pc].opcode;
  std::string fix =
      owner.cluster.blocks.size() > 1 ? kExitFix : "wait for the copy's mbarrier before the block exits";
  if (opcode.find("bulk_group") != std::string::npos)
    fix = "commit the copy and run cp.async.bulk.wait_group.read before the block exits";
  if (opcode.starts_with("tcgen05")) fix = way_to_wait(launch.code, access) + ", before the block exits";
  return {
      FaultKind::race, place,
      fmt::format("{} may exit while its shared memory is in use; the exit is unordered with this access{}",
                  owner.name(), details),
      fix};
}

Fault deadlock_fault(const Cluster& cluster, const std::string& remark) {
  const Code& code = cluster.launch.code;
  const std::vector<Waiter> waiters = find_waiters(cluster);
  std::string list;
  for (const Waiter& waiter : waiters) {
    list += fmt::format("\n  thread {} of {}: {}\n    {}", waiter.threads(), waiter.block->name(),
                        code.describe(waiter.pc), waiter.reason);
  }
  for (const Block& block : cluster.blocks) {
    for (const Warp& warp : block.warps) {
      for (const Path& path : warp.paths) {
        const Instruction& instruction = code.instructions[path.stopped_at];
        if (path.state == Path::State::converging && !instruction.meets_anywhere) {
          return {FaultKind::illegal, code.place(path.stopped_at),
                  "only some of the lanes that a collective instruction needs reach it, which ends in a "
                  "deadlock" +
                      list,
                  "make the condition around it the same for the whole warp"};
        }
        if (path.state == Path::State::waiting && path.signal == &block.tensor_memory) {
          return {FaultKind::illegal, code.place(path.stopped_at),
                  "tcgen05.alloc asks for more tensor memory than is left, which ends in a deadlock" + list,
                  fmt::format("hold at most {} columns at once", kTensorColumns)};
        }
        if (path.state == Path::State::waiting && path.signal == &block.register_pool) {
          return {
              FaultKind::illegal, code.place(path.stopped_at),
              "setmaxnreg asks for more registers than the block gives up, which ends in a deadlock" + list,
              "lower the budgets until their sum fits the registers that the block starts with"};
        }
      }
    }
  }
  return {FaultKind::deadlock, code.place(waiters.at(0).pc), remark + list};
}

}  // namespace smalt::emulator
