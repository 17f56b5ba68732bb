#pragma once

#include <smalt/error.h>

#include <string>

#include "emulator/checks/clock.h"
#include "emulator/machine/memory.h"

/// The wording of faults that involve two accesses or several threads.
namespace smalt::emulator {

class Cluster;
class Launch;

/// A line of a report, with the break before it.
std::string describe_access(const Launch& launch, const Stamp& stamp);
/// How to wait for an asynchronous access. Empty for any other.
std::string way_to_wait(const Code& code, const Stamp& access);

struct Conflict {
  const Warp& warp;  ///< The one that makes the later access.
  const Region& region;
  uint64_t position;  ///< In the region's shadow.
  Stamp earlier;
  Stamp later;
  LaneMask issuers;  ///< The lanes behind `later`, if that is an asynchronous agent's.
};

/// A `race`, or `unordered` where the initialisation of another block's mbarrier is what lacks order.
Fault race_fault(const Conflict& conflict);
Fault proxy_fault(const Conflict& conflict);

/// Throws unless `owner` is known to have started and has not exited, when `lanes` reach into its shared
/// memory.
void check_block_is_running(const Warp& warp, const Block& owner, const Stamp& access, LaneMask lanes);
/// For a block whose exit is not ordered after `access` to its shared memory.
Fault early_exit_fault(const Block& owner, const Stamp& access);

/// Lists the waiters of a cluster that cannot go on. `remark` says more about why.
Fault deadlock_fault(const Cluster& cluster, const std::string& remark);

}  // namespace smalt::emulator
