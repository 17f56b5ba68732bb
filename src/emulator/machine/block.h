#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "emulator/checks/shadow.h"
#include "emulator/checks/tensor_map_fences.h"
#include "emulator/machine/barriers.h"
#include "emulator/machine/tensor_memory.h"
#include "emulator/machine/warp.h"
#include "emulator/machine/warpgroup.h"

namespace smalt::emulator {

struct MatrixTile;

/// A thread block. One object serves many blocks of the grid in turn.
class Block {
 public:
  Block(Cluster& owner, uint32_t rank);
  Block(const Block&) = delete;

  void start(uint32_t cluster_index);
  /// "block (1, 0, 0)"
  std::string name() const;
  /// The variable that holds this offset of shared memory, or else the last one before it.
  const Region& region_near(uint64_t offset) const;
  /// The block must not exit before this access to its shared memory is over.
  void must_outlive(const Stamp& access);
  /// A wait has left the bulk stores that `reader` reads for unfinished, up to number `last`.
  void leave_pending(Agent reader, uint32_t last);
  void note_exit(Warp& warp);

  Cluster& cluster;
  BlockId id;
  Dim3 position{};
  /// Indexed by shared address.
  std::vector<std::byte> shared_memory;
  Shadow shadow;
  std::vector<Region> regions;
  TensorMemory tensor_memory;

  std::deque<Warp> warps;
  std::vector<Warpgroup> warpgroups;
  uint32_t live_warps = 0;
  std::array<NamedBarrier, 16> named_barriers;
  /// The first `mbarrier_count` are in use, and the rest are kept for their memory.
  std::deque<MBarrier> mbarriers;
  uint32_t mbarrier_count = 0;
  RegisterPool register_pool;
  bool has_seen_failed_cancel = false;
  /// What is over when its exited threads are.
  Clock exit_clock;
  TensorMapFences tensor_maps;
  /// Where the operands of recent products lie, by descriptor and shape.
  std::map<std::pair<uint64_t, int>, std::shared_ptr<const MatrixTile>> matrix_tiles;

 private:
  struct Outstanding {
    Stamp access;
    bool is_left_pending = false;
  };

  std::vector<Outstanding> outstanding_;
};

}  // namespace smalt::emulator
