#pragma once

#include <memory>

#include "ir/view.h"

namespace smalt::lang {

class Trace;

/// As an extent in a reference's shape.
inline constexpr int64_t kRunTime = -1;

/// What a `Ref` stands for: an `ir::View` whose extents may be run-time values.
///
/// A reshape that merges axes is not an affine view. It makes a new base of its own shape, whose positions
/// are positions of `reshaped` in row-major order; such a reference is accessed element by element.
struct Reference : ir::View {
  struct Axis {
    ir::ValueId extent = ir::kNoValue;  ///< When it is a run-time value, and the axis is not whole.
    bool is_whole = false;              ///< All of an axis of a tensor, whose own extent bounds it.
  };

  std::vector<Axis> axes;
  std::shared_ptr<const Reference> reshaped;
  Shape base_shape;                               ///< With `reshaped`.
  std::shared_ptr<const Reference> fetched_from;  ///< If a ring fetched this.

  static Reference of_tensor(Trace& trace, int argument);
  static Reference of_view(ir::View view);

  /// Every IR value that it depends on.
  std::vector<ir::ValueId> values() const;
  ir::Expr extent(ir::Builder& builder, int axis) const;
  /// How many tiles of `size` cover the axis.
  ir::Expr tile_count(ir::Builder& builder, int axis, int64_t size) const;
  /// The tensor's axis, cut into tiles, if `axis` is a whole one.
  std::optional<ir::TiledAxis> tiled_axis(int axis, int64_t size) const;
  /// Whether `Op::view` can stand for it.
  bool is_affine() const;
  /// The reference to memory at the end of any reshapes.
  const Reference& root() const { return reshaped ? reshaped->root() : *this; }
  std::string describe(const Trace& trace, bool with_strides = false) const;
};

/// Rejects a reference with a run-time extent. `operation` names what needs it.
void require_static(const Trace& trace, const Reference& reference, std::string_view operation);

/// Rejects, too, one that `Op::view` cannot stand for, or that is in the wrong memory.
ir::View plain_view(const Trace& trace, const Reference& reference, std::string_view operation,
                    bool is_shared);

/// The addresses of the elements at `position`, one scalar or tile for each axis, and whether each is inside.
/// With `skips_padding`, an element of a stage must also have been inside its tensor.
std::pair<ir::ValueId, ir::ValueId> locate(ir::Builder& builder, const Reference& reference,
                                           const std::vector<ir::ValueId>& position,
                                           bool skips_padding = false);

}  // namespace smalt::lang
