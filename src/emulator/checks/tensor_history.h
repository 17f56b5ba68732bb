#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <vector>

#include "emulator/checks/clock.h"

namespace smalt::emulator {

class Block;
class Warp;

inline constexpr uint32_t kTensorLanes = 128;
inline constexpr uint32_t kTensorColumns = 512;
/// Every instruction takes the lanes of tensor memory in strips of this many.
inline constexpr uint32_t kStripLanes = 16;
inline constexpr uint32_t kStrips = kTensorLanes / kStripLanes;
inline constexpr uint32_t kAllStrips = (1 << kStrips) - 1;

/// Some columns of some strips of tensor memory.
struct TensorArea {
  std::bitset<kTensorColumns> columns() const {
    return ~std::bitset<kTensorColumns>() >> (kTensorColumns - width) << column;
  }

  uint32_t strips = kAllStrips;  ///< A bit for each.
  uint32_t column = 0;
  uint32_t width = 0;
};

/// Operations that complete in order: a warp's loads, its stores, or a thread's products, copies and commits.
struct TensorQueue {
  Agent agent;
  uint32_t count = 0;
};

struct TensorAccess {
  enum class Kind : uint8_t { load, store, copy, operand, accumulator, deallocation };

  bool is_write() const { return kind != Kind::load && kind != Kind::operand; }
  bool is_by_warp() const { return kind == Kind::load || kind == Kind::store; }

  Kind kind;
  /// The threads' instruction.
  Stamp issue;
  /// What a thread has to know of for the access to be over.
  Stamp completion;
  /// The address and shape of an accumulator.
  uint64_t product = 0;
};

/// The accesses to a block's tensor memory that a later one could conflict with. The rules are those of the
/// manual's "Memory Consistency Model for 5th generation of TensorCore operations".
class TensorHistory {
 public:
  explicit TensorHistory(const Block& owner) : owner_(owner) {}

  void forget(const TensorArea& area);
  /// Checks and records an access by the current instruction of `warp`.
  void visit(Warp& warp, const TensorArea& area, const TensorAccess& access);

 private:
  struct Record {
    std::bitset<kTensorColumns> columns;
    TensorAccess access;
  };

  const Block& owner_;
  std::array<std::vector<Record>, kStrips> records_;
};

}  // namespace smalt::emulator
