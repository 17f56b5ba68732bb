#pragma once

// Questions about a function that several passes ask.

#include <functional>
#include <unordered_set>

#include "ir/view.h"

namespace smalt::passes {

using Predicate = std::function<bool(const ir::Operation&)>;

/// Whether `holds` of the operation or of any in its body.
bool any_within(const ir::Operation& operation, const Predicate& holds);
bool any_within(const ir::Region& region, const Predicate& holds);

/// The operations that the roots depend on, through values, cells and control, and the roots themselves. A
/// cell that only feeds itself is not needed, and nor are its assignments.
std::unordered_set<const ir::Operation*> needed_by(const ir::Function& function, const Predicate& is_root);

/// The argument that an operation reads or writes with ordinary accesses, `ir::kShared` included.
std::optional<int> accessed_memory(const ir::Function& function, const ir::Operation& operation);

/// Whether the author chooses what each warp does, and so also orders their accesses.
bool is_synchronized_by_author(const ir::Function& function);

/// What the operation does that the loader or the issuer, running ahead in one thread, could not repeat.
std::string lone_thread_obstacle(const ir::Function& function, const ir::Operation& operation);

inline bool is_reversal(const ir::Operation& operation) {
  return operation.op == ir::Op::slice && operation.as<Shape>()[1] < 0;
}

std::unordered_set<ir::ValueId> accumulators_of(const ir::Function& function);

/// Where values come from.
class Origins {
 public:
  explicit Origins(const ir::Function& function)
      : function_(function), definitions_(definitions_in(function.body)) {}

  /// Null for a constant, or a value newer than this object.
  const ir::Operation* of(ir::ValueId value) const;
  ir::View view(ir::ValueId value) const { return ir::View::unpack(function_, definitions_.at(value)); }

  bool is_zero(ir::ValueId value) const;
  bool is_nonnegative(ir::ValueId value, int depth = 0) const;
  /// Whether a scalar depends on a loop that starts, or on a cell or memory that is read, after `earlier`.
  bool may_change_after(ir::ValueId value, ir::ValueId earlier, int depth = 0) const;
  /// Whether the two are the same expression.
  bool are_equal(ir::ValueId first, ir::ValueId second, int depth = 0) const;

 private:
  const ir::Function& function_;
  ir::Definitions definitions_;
};

}  // namespace smalt::passes
