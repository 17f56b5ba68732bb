#pragma once

#include <span>

#include "emulator/decode/decoder.h"
#include "emulator/instructions/matrix_tile.h"
#include "emulator/machine/tensor_memory.h"

/// What the `tcgen05` instructions share.
namespace smalt::emulator {

/// Takes `.cta_group`, and returns how many blocks work together.
int take_block_count(Decoder& decoder);

/// An operand such as `[%r1 + 8]`.
struct TensorPointer {
  TensorPointer() = default;
  explicit TensorPointer(Decoder& decoder) : address(decoder.address(Space::shared)) {}

  uint32_t bits(const Warp& warp, int lane) const;

  Address address;
};

/// A `tcgen05.mma`, `.cp` or `.commit` of one thread, while it is being issued.
class QueuedOperation {
 public:
  QueuedOperation(Warp& issuer, int issuing_lane, int block_count);

  /// The block, or both blocks of its pair with the even one first.
  std::span<Block* const> blocks() const { return {blocks_.data(), block_count_}; }
  /// For its accesses to shared memory, which are over once a later commit of the thread has arrived.
  Stamp completion() const { return completion_; }

  void visit(Block& block, const TensorArea& area, TensorAccess::Kind kind, uint64_t product = 0) const;
  /// Throws a `Fault` for a descriptor that breaks a rule.
  std::shared_ptr<const MatrixTile> tile(Block& block, uint64_t descriptor,
                                         const MatrixTile::Shape& shape) const;
  /// Checks that it may read `tile`, and returns the lines that hold an undefined value.
  MatrixTile::Lines read(const MatrixTile& tile, int padded_bits) const;
  [[noreturn]] void reject(const std::string& deed, std::string fix = {}) const;

  Warp& warp;
  const int lane;

 private:
  std::array<Block*, 2> blocks_{};
  size_t block_count_;
  Stamp completion_;
};

/// Makes the instruction call `issue` for each of its lanes.
void perform_queued(Decoder& decoder, int block_count, std::function<void(const QueuedOperation&)> issue);

}  // namespace smalt::emulator
