#pragma once

// How padding passes through cells, and what it leaves as it was.

#include <map>
#include <set>

#include "passes/padding.h"

namespace smalt::passes {

/// What a read of a cell must know of assignments that come later in its loop.
struct CellFacts {
  std::set<size_t> padded_axes;
  std::map<size_t, SourceLocation> mixed_axes;
  /// Along which its padding may hold something else than zeros. It depends on the others, and so comes last.
  std::set<size_t> nonzero_axes;
  std::set<size_t> moving_axes;  ///< Of an accumulator: along which its factors come from different places.
  /// Whether a loop updates the cell from its own contents. Padding then leaves it as it was, and afterwards
  /// a position is data if it ever was.
  bool accumulates = false;
  bool has_mask = false;

  size_t count() const {
    return padded_axes.size() + mixed_axes.size() + moving_axes.size() + (accumulates ? 1 : 0) +
           (has_mask ? 1 : 0);
  }
};

/// For one walk through a kernel. It fills in the padding of the results of the operations that it is shown.
class PaddedCells {
 public:
  PaddedCells(const ir::Function& function, const Origins& origins,
              const std::unordered_set<ir::ValueId>& accumulators,
              std::unordered_map<ir::ValueId, Padding>& paddings, std::map<ir::ValueId, CellFacts>& facts)
      : function_(function),
        origins_(origins),
        accumulators_(accumulators),
        paddings_(paddings),
        facts_(facts) {}

  void within(const ir::Operation& owner, const std::function<void()>& walk_body);
  /// False if the walk learnt new facts, and so must be repeated.
  bool end();

  void declare(ir::Builder& builder, const ir::Operation& variable);
  void read(ir::Builder& builder, const ir::Operation& reading);
  /// For an operation that computes or moves elements, which may be a step of an update.
  void derive(ir::Builder& builder, const ir::Operation& operation);
  void write(ir::Builder& builder, ir::Operation& assignment);
  /// Returns what stands for the mark.
  ir::ValueId mark_update(ir::Builder& builder, const ir::Operation& mark);

  /// Whether a row or column of the accumulator that is padding in this product may be data in another.
  bool is_moving(ir::ValueId cell, size_t axis, const Padding& factor);
  void add_product(ir::Builder& builder, ir::ValueId cell, Padding sum);

 private:
  struct Cell {
    Padding initial;
    size_t loop_depth = 0;
    std::map<size_t, Span> spans;     ///< With cells for `begin` and `end`.
    ir::ValueId mask = ir::kNoValue;  ///< A cell, like the next.
    ir::ValueId is_mask_unwritten = ir::kNoValue;
    bool is_updated = false;  ///< Or assigned, earlier in this turn.
  };
  struct Update {
    Padding skipped;
    ir::ValueId unwritten = ir::kNoValue;  ///< The cell's contents, until a `write` follows a `mark_update`.
  };
  /// How a tile comes from a cell. What only moves the elements moves their padding too, and is no update.
  enum class Descent : uint8_t { moved, in_place, met_padding };

  Shape shape_of(ir::ValueId value) const { return function_[value].type.shape; }
  /// Of an operation that computes or moves elements.
  Padding derived(ir::Builder& builder, const ir::Operation& operation);
  void learn(ir::ValueId cell, const Padding& padding, bool accumulates, bool is_zero = false);
  /// Whether this is within a loop, newer than the cell, that changes it.
  bool is_changing(ir::ValueId cell);
  bool is_gathering(ir::ValueId cell);
  /// All that an update sees of a cell's padding: a position with no data yet may be about to get some.
  Padding at_start(ir::ValueId cell);
  Padding so_far(ir::Builder& builder, ir::ValueId cell);
  /// The padding of `value` if each cell that is gathering had only what it started with, or with `inherits`,
  /// what its last update skipped.
  Padding rederived(ir::Builder& builder, ir::ValueId value, bool inherits);
  /// Where it meets no padding of its own, an update skips what those that it builds on did in this turn.
  Padding padding_of_update(ir::Builder& builder, ir::ValueId value);
  bool is_update(ir::ValueId cell, ir::ValueId value);
  /// What the cell holds after a loop updates it with `value`.
  ir::ValueId update(ir::Builder& builder, ir::ValueId cell, ir::ValueId value);
  /// A sum or an extreme that started from one tile gets data from others where that one had none.
  void take_in_other_places(ir::Builder& builder, ir::ValueId cell, ir::ValueId& value, Padding& padding);
  const ir::Operation& before_casts(ir::ValueId tile) const;
  /// Along an axis with no padding, an update changes nothing, and an assignment starts afresh.
  void record(ir::Builder& builder, ir::ValueId cell, const Padding& padding, bool accumulates);
  ir::ValueId no_data(ir::Builder& builder, ir::ValueId cell) const;

  const ir::Function& function_;
  const Origins& origins_;
  const std::unordered_set<ir::ValueId>& accumulators_;
  std::unordered_map<ir::ValueId, Padding>& paddings_;
  std::map<ir::ValueId, CellFacts>& facts_;
  bool has_learnt_ = false;
  bool has_lost_zeros_ = false;
  std::unordered_map<ir::ValueId, std::map<ir::ValueId, Descent>> read_cells_;
  /// The tiles that are the contents of a cell while it is gathering, and what its last update skipped.
  std::unordered_map<ir::ValueId, Padding> states_;
  std::map<ir::ValueId, Update> updates_;  // Each cell's last in this region.
  std::map<std::pair<ir::ValueId, size_t>, ir::ValueId> first_origins_;
  std::unordered_map<ir::ValueId, Cell> cells_;
  std::vector<std::set<ir::ValueId>> open_loops_;  // The cells that each changes.
};

}  // namespace smalt::passes
