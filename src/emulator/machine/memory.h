#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "emulator/decode/code.h"

namespace smalt::emulator {

class Block;
class Shadow;

/// Global addresses are host addresses. Shared and local ones become generic by adding these, which no host
/// gives to a process.
inline constexpr uint64_t kSharedWindow = uint64_t{0x7fff} << 48;
inline constexpr uint64_t kLocalWindow = uint64_t{0x7ffe} << 48;
/// As on the card, a shared address has its block's rank in the cluster from this bit up.
inline constexpr int kRankShift = 24;
inline constexpr uint32_t kSharedOffsetMask = (1 << kRankShift) - 1;

constexpr uint64_t window_of(Space space) {
  if (space == Space::local) return kLocalWindow;
  return space == Space::shared || space == Space::shared_cluster ? kSharedWindow : 0;
}

constexpr bool is_in_window(uint64_t address, uint64_t window) { return address >> 32 == window >> 32; }

/// For `in_block`: the block that the address names already.
inline constexpr int kAsAddressed = -1;

/// The generic address at the same offset of the shared memory of the block of `rank`.
constexpr uint64_t in_block(uint64_t address, int rank) {
  return rank == kAsAddressed
             ? address
             : kSharedWindow + (uint64_t(rank) << kRankShift) + (address & kSharedOffsetMask);
}

/// A buffer or variable. Every access must lie wholly inside one.
struct Region {
  std::string name;      ///< Such as "buffer 'x'".
  uint64_t address = 0;  ///< Generic.
  uint64_t size = 0;
  std::byte* data = nullptr;
  bool is_writable = true;
  bool is_initialized = true;
  /// Parameters and `.const` variables, which the card keeps apart from global memory.
  bool is_constant = false;
  /// Its offsets then count cells.
  bool is_tensor_memory = false;
  /// Null when nothing is checked or nothing can write here.
  Shadow* shadow = nullptr;
  uint64_t shadow_offset = 0;
  /// For shared and tensor memory.
  Block* owner = nullptr;

  bool is_local() const { return address == kLocalWindow; }
  bool holds(uint64_t start, uint64_t bytes) const {
    return bytes <= size && start - address <= size - bytes;
  }
  /// "byte 8 of buffer 'x'"
  std::string describe(int64_t offset) const;
};

/// A range of one region.
struct Place {
  const Region* region = nullptr;
  uint64_t offset = 0;

  std::byte* data() const { return region->data + offset; }
};

/// What an instruction wants at an address.
struct Request {
  uint64_t size = 0;
  uint32_t alignment = 1;
  bool is_write = false;
};

/// The generic address that `lane` names.
uint64_t generic_address(const Warp& warp, const Address& address, int lane);

/// Throws a `Fault` unless the request is aligned and lies inside one region of `space`.
Place locate(Warp& warp, int lane, uint64_t generic, Space space, const Request& request);

inline Place locate(Warp& warp, int lane, const Address& address, const Request& request) {
  return locate(warp, lane, generic_address(warp, address, lane), address.space, request);
}

/// Locates the accesses of a whole warp, a region at a time:
///
///     for (LanePlaces places(warp, address, lanes, request); places.next();) ...
class LanePlaces {
 public:
  LanePlaces(Warp& warp, const Address& address, LaneMask active, const Request& request);

  /// From generic addresses.
  LanePlaces(Warp& warp, const PerLane<uint64_t>& addresses, Space space, LaneMask active,
             const Request& request)
      : warp_(warp), space_(space), request_(request), left_(active), addresses_(addresses) {}

  bool next();
  /// Where the bytes of `lane` are on the host.
  std::byte* data(int lane) const { return data_ + lane * lane_stride_ + offsets[lane]; }

  const Region* region = nullptr;
  LaneMask lanes = 0;
  PerLane<uint64_t> offsets;

 private:
  Warp& warp_;
  Space space_;
  Request request_;
  LaneMask left_;
  PerLane<uint64_t> addresses_;
  std::byte* data_ = nullptr;
  /// Each lane has local memory of its own.
  uint64_t lane_stride_ = 0;
};

}  // namespace smalt::emulator
