#pragma once

// How a tile gets from one register layout to another.

#include <smalt/layout.h>

#include <optional>

namespace smalt::layout {

/// A conversion in which every element stays within its warp. The element that a thread wants in register r
/// is in the source's thread (first thread + `sources[r].thread`) and register (first register +
/// `sources[r].index`), where "first" is where the source holds the element of that thread's register 0.
struct WarpExchange {
  struct Source {
    int thread;
    int index;
  };

  std::vector<Source> sources;
  std::vector<int> first_registers;  ///< The distinct ones; a thread selects among them.
  bool stays_in_lane = true;         ///< Whether every thread is its own first thread.

  /// Whether it takes no instruction at all.
  bool is_renaming() const;
};

/// Empty when elements cross warps, or when shared memory would be cheaper than the shuffles.
std::optional<WarpExchange> plan_exchange(const Layout& from, const Layout& to);

/// A place in shared memory for each element, such that neither storing in one layout nor loading in the
/// other has a bank conflict. The low bits of a position map linearly over XOR; the rest count whole blocks.
class ScratchLayout {
 public:
  ScratchLayout(const Layout& from, const Layout& to, int element_bits);

  /// Narrow elements that do not move in vectors take 4 bytes each.
  int element_bytes() const { return element_bytes_; }
  int vector_axis() const { return vector_axis_; }
  int vector_bytes() const { return vector_bytes_; }
  int64_t bytes() const { return bytes_; }

  /// What each of the low bits of a position along `axis` XORs into the offset.
  const std::vector<int>& bit_masks(int axis) const { return bit_masks_[axis]; }
  /// What each unit of the position above those bits adds.
  int64_t block_stride(int axis) const { return block_strides_[axis]; }
  /// The bits of an offset that more than one position bit can flip.
  int bank_mask() const { return bank_mask_; }
  int64_t offset_of(const Shape& position) const;

 private:
  int element_bytes_;
  int vector_axis_ = 0;
  int vector_bytes_;
  int bank_mask_;
  int64_t bytes_;
  std::vector<std::vector<int>> bit_masks_;
  Shape block_strides_;
};

}  // namespace smalt::layout
