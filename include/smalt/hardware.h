#pragma once

// The hardware level, where the author places every barrier, fence and wait. docs/hardware.md is the
// reference.

#include <smalt/tile.h>

namespace smalt {

// Threads.

/// Warps with code of their own. Their tiles are spread over just these warps.
struct Role {
  int warps = 4;
  int registers = 0;  ///< For each thread; 0 keeps an equal share.
  std::function<void()> body;
};

/// Gives the block's warps to the roles, in order. It is the last statement of the kernel.
void specialize(const std::vector<Role>& roles, SourceLocation where = SourceLocation::current());

/// Runs `body`, which can use only scalars, in one thread of the role, or in one lane of each of its warps.
/// It is the same thread every time.
void one_thread(const std::function<void()>& body, SourceLocation where = SourceLocation::current());
void one_lane_per_warp(const std::function<void()>& body, SourceLocation where = SourceLocation::current());

/// Within the role.
Value warp_index(SourceLocation where = SourceLocation::current());
Value block_index(SourceLocation where = SourceLocation::current());
Value block_count(SourceLocation where = SourceLocation::current());
Value cluster_rank(SourceLocation where = SourceLocation::current());

// Shared memory.

struct SharedOptions {
  /// The widest swizzle to use, in bytes: 128, 64, 32, or 0 for none. It is narrowed to divide a line.
  int swizzle = 128;
  /// Whether the second last axis is the contiguous one.
  bool is_column_major = false;
};

struct SharedSpec {
  Shape shape;
  DType dtype;
  SharedOptions options;
};

/// A buffer that lasts for the whole kernel. Axes before the last two count matrices, each aligned for TMA.
Ref shared(const Shape& shape, DType dtype, SharedOptions options = {},
           SourceLocation where = SourceLocation::current());
/// Groups of buffers that occupy the same memory, and so must be in use at different times.
std::vector<std::vector<Ref>> shared_union(const std::vector<std::vector<SharedSpec>>& groups,
                                           SourceLocation where = SourceLocation::current());

// Synchronisation.

/// Waits for all threads of the role. Where TMA or wgmma might read what they stored to shared memory, this
/// also fences that.
void sync_threads(SourceLocation where = SourceLocation::current());
/// Waits for all threads of the cluster; every role must call it.
void sync_cluster(SourceLocation where = SourceLocation::current());
/// Barrier `number`, 0 to 5, between `warps` warps of any roles. Those that only arrive do not wait.
void sync_named(int number, int warps, SourceLocation where = SourceLocation::current());
void arrive_named(int number, int warps, SourceLocation where = SourceLocation::current());
/// Orders this thread's ordinary accesses to shared memory with those of TMA and wgmma.
void fence_async_proxy(SourceLocation where = SourceLocation::current());

/// Whether a barrier operation between blocks also hands over ordinary stores. That costs a device-wide
/// fence; reporting that TMA or wgmma has finished reading does not need it.
enum class Handover : uint8_t { signal_only, stores };

/// An mbarrier. Every thread that reaches one of these calls performs it.
class Barrier {
 public:
  void arrive(SourceLocation where = SourceLocation::current()) const;
  /// Arrives, and makes the phase also wait for `bytes` of asynchronous copies.
  void arrive_expecting(int64_t bytes, SourceLocation where = SourceLocation::current()) const;
  /// Arrives at the same barrier in a block of the cluster.
  void arrive_in(Operand cluster_rank, Handover handover = Handover::stores) const;
  /// Arrives once the thread's earlier `cp_async` copies have landed.
  void arrive_after_cp_async(SourceLocation where = SourceLocation::current()) const;
  /// Waits for the phase of this parity to complete. A new barrier counts parity 1 as complete.
  void wait(Operand parity, Handover from_other_blocks = Handover::signal_only) const;
  /// Whether it has, without waiting. Use it within `one_thread`, since threads may see different answers.
  Value test(Operand parity) const;

  const Value& address() const { return address_; }

 private:
  friend class Barriers;
  explicit Barrier(const Value& address) : address_(address) {}

  Value address_;
};

/// Barriers that are initialised before the kernel's first statement.
class Barriers {
 public:
  Barriers(int count, int arrivals, SourceLocation where = SourceLocation::current());
  Barrier operator[](Operand index) const;

 private:
  int count_;
  Value first_;
};

/// Adds to a counter in global memory, an `i32` view with no axes, once all threads of the role have got
/// here, and releases what they stored.
void signal_semaphore(const Ref& counter, Operand amount = 1);
/// Waits until the counter is at least `value`. Blocks may wait only for blocks that are resident with them.
void wait_semaphore(const Ref& counter, Operand value);

/// Programmatic dependent launch. A kernel that calls the first may start before the previous one in its
/// stream has ended, and must not touch that kernel's tensors until the call returns. The second lets the
/// next such kernel start.
void wait_for_prior_kernel(SourceLocation where = SourceLocation::current());
void launch_next_kernel(SourceLocation where = SourceLocation::current());

// Asynchronous copies. The TMA calls belong within `one_thread` or `one_lane_per_warp`.

struct TmaOptions {
  /// For loads: each block of the cluster makes the same call, fetches a share, and receives the whole.
  bool multicast = false;
  /// For loads on sm_100a: completes on that barrier in the first block of this one's pair.
  bool is_leader_tracked = false;
  /// For stores: combines with what is there.
  std::optional<Atomic> reduction;
  /// From `make_tensor_map`.
  std::optional<Value> tensor_map;
};

/// Whether `tma_load` can copy this tile of a tensor to that shared view.
bool can_tma_load(const Ref& destination, const Ref& source,
                  SourceLocation where = SourceLocation::current());
/// Completes the destination's size in bytes on `barrier`.
void tma_load(const Ref& destination, const Ref& source, const Barrier& barrier,
              const TmaOptions& options = {}, SourceLocation where = SourceLocation::current());
void tma_store(const Ref& destination, const Ref& source, const TmaOptions& options = {},
               SourceLocation where = SourceLocation::current());
/// Brings a tile into the L2 cache.
void tma_prefetch(const Ref& source, SourceLocation where = SourceLocation::current());
void tma_commit(SourceLocation where = SourceLocation::current());
/// Waits until at most `pending` committed groups of stores have yet to read their source, or to finish.
void tma_wait_read(int pending, SourceLocation where = SourceLocation::current());
void tma_wait(int pending, SourceLocation where = SourceLocation::current());

/// Makes a tensor map on the device, so that TMA clips at the ends of a run-time slice. `tile` is any tile of
/// the slice and `staged` a shared view that it will be copied to or from. The map is written, with its
/// fences, to `workspace`: 128 bytes of a tensor, aligned to 128, that no copy in flight or other block is
/// using. All threads of the role call this. The slice must not be empty.
Value make_tensor_map(const Ref& tile, const Ref& staged, const Ref& workspace,
                      SourceLocation where = SourceLocation::current());

/// All threads of the role copy a tile, with zeros for what is outside. Rows must be aligned to at least 4
/// bytes.
void cp_async(const Ref& destination, const Ref& source, SourceLocation where = SourceLocation::current());
void cp_async_commit(SourceLocation where = SourceLocation::current());
void cp_async_wait(int pending, SourceLocation where = SourceLocation::current());

/// Stores a tile of 32- or 64-bit elements to `destination.in_block(cluster_rank)`, and completes its size in
/// bytes on that block's `barrier`.
void store_async(const Ref& destination, Operand value, Operand cluster_rank, const Barrier& barrier);

// Tensor cores.

/// accumulator += a b with warp-level instructions, at once.
void mma_sync(Accumulator& accumulator, Operand a, Operand b);

/// Starts accumulator += a b on Hopper's warpgroup instructions.
void wgmma(Accumulator& accumulator, Factor a, const Ref& b,
           SourceLocation where = SourceLocation::current());
void wgmma_fence(SourceLocation where = SourceLocation::current());
void wgmma_commit(SourceLocation where = SourceLocation::current());
void wgmma_wait(int pending, SourceLocation where = SourceLocation::current());

}  // namespace smalt
