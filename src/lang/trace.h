#pragma once

#include <smalt/tile.h>

#include <deque>
#include <functional>
#include <set>
#include <unordered_map>
#include <vector>

#include "lang/reference.h"

namespace smalt::lang {

/// Records one run of a kernel function as IR. It is the calling thread's current trace while it lives.
class Trace {
 public:
  /// What the call being traced can say of its arguments.
  struct Caller {
    /// An argument's name and sizes for a message, with its address and strides if asked.
    std::function<std::string(int argument, bool with_strides)> describe;
    /// Empty when compiling with no tensors at hand.
    std::function<std::optional<int64_t>(int argument, int axis)> extent;
  };

  /// `function` comes with its name, target and signature.
  Trace(ir::Function& function, Caller caller);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  /// Throws when no kernel is being traced. `where` becomes the line of what is recorded next.
  static Trace& at(SourceLocation where);
  /// The same for a caller with no line of its own.
  static Trace& current();
  static Trace* current_if_any();

  /// While one lives, everything is recorded at the current line: library code shows as the line that called
  /// it.
  class PinnedLocation {
   public:
    explicit PinnedLocation(Trace& trace) : trace_(trace) { ++trace_.pin_count_; }
    PinnedLocation(const PinnedLocation&) = delete;
    PinnedLocation& operator=(const PinnedLocation&) = delete;
    ~PinnedLocation() { --trace_.pin_count_; }

   private:
    Trace& trace_;
  };

  Ref tensor_argument(int index) { return wrap(Reference::of_tensor(*this, index)); }
  Value scalar_argument(int index);
  /// Ends the trace, after the kernel function has returned.
  void finish();

  ir::Function& function() const { return function_; }
  uint64_t serial() const { return serial_; }
  SourceLocation where() const { return where_; }
  std::string describe(int argument, bool with_strides = false) const {
    return caller_.describe(argument, with_strides);
  }
  [[noreturn]] void fail(ErrorCode code, std::string message, std::string fix = {}) const;

  /// Appends to the innermost scope.
  ir::Builder builder();
  /// A copy, because recording moves the table.
  ir::Type type(ir::ValueId id) const { return function_[id].type; }

  Value wrap(ir::ValueId id);
  /// The value that `value` has at this point of the kernel.
  ir::ValueId use(const Value& value);
  void copy(Value& made, const Value& source);
  void assign(Value& target, const Value& source);
  void declare(Value& made) const;
  /// Notes the end of an object that an inner scope has used.
  void retire(const Value& value);
  ir::Type type_of(const Value& value) const;
  /// Whether the innermost scope computed `tile` from the variable, which could hold it.
  bool is_made_from(const Value& tile, const Value& variable);
  Value mark_update(const Value& variable, const Value& tile);

  Ref wrap(Reference reference);
  Reference use(const Ref& ref) const;
  /// The accumulator's cell.
  ir::ValueId use(const Accumulator& accumulator) const;
  void note_load(const Reference& reference);
  void note_store(const Reference& reference, bool is_update = false);
  /// Specialises the kernel on an extent of this call, and returns it.
  int64_t fix_extent(int argument, int axis);

  /// Rejects a handle from another trace, or a value whose scope has ended. `what` names it.
  void check_usable(uint64_t trace, ir::ValueId id, std::string_view what) const;
  /// Rejects changing `cell` when that would pass data from one tile of `tiles` to another.
  void check_changeable(ir::ValueId cell, std::string_view what) const;

  /// Rejects `what` within `one_thread`.
  void check_all_threads(std::string_view what) const;
  /// Rejects `what`, which the role's first thread does for all, if that thread might not get here.
  void check_scalar_effect(std::string_view what) const;

  /// Records what `fill` does as the body of `operation`.
  void in_scope(ir::Operation operation, const std::function<void()>& fill);
  /// Starts recording into the body of `operation`. Its result, if any, belongs to the new scope.
  void open_scope(ir::Operation operation);
  void close_scope(int scope);
  int current_scope() const { return open_.back().scope; }
  const ir::Operation& innermost() const { return open_.back().operation; }
  bool is_inside(ir::Op op) const;
  bool is_outermost() const { return open_.size() == 1; }

  /// Notes that `index` counts the tiles of `axis`.
  void set_walked_axis(ir::ValueId index, const ir::TiledAxis& axis) { walked_axes_[index] = axis; }
  bool is_walked(ir::ValueId index) const { return walked_axes_.contains(index); }
  /// If `index` counts the tiles of some axis, makes every launch check that `indexed` agrees with it.
  void require_same_extent(ir::ValueId index, const ir::TiledAxis& indexed);

  ir::ValueId mark_count = ir::kNoValue;  ///< A cell of a timed kernel.
  bool is_taking_turn = false;
  bool warps_may_differ = false;  ///< Whether the author has asked for the warp's index.

 private:
  struct OpenScope {
    int scope;
    ir::Operation operation;
    /// The cells behind the results of the first `followed` operations of its body.
    std::unordered_map<ir::ValueId, std::set<ir::ValueId>> cells_behind;
    size_t followed = 0;
    bool has_lost_variable = false;
  };
  struct ScopeInfo {
    int parent;
    int depth;  ///< Its place in `open_` while it is open.
    SourceLocation where;
  };

  bool is_open(int scope) const;
  int scope_of(ir::ValueId id) const;
  /// The depth of the open scope in which `value` is a plain variable.
  int home_depth(const Value& value) const;
  bool is_usable(const Value& value) const;
  ir::ValueId cell_of(const Value& value);
  [[noreturn]] void fail_unclosed() const;
  void check_placement() const;

  ir::Function& function_;
  Caller caller_;
  uint64_t serial_;
  Trace* outer_;
  SourceLocation where_;
  int pin_count_ = 0;
  std::deque<OpenScope> open_;
  std::vector<ScopeInfo> scopes_;
  std::unordered_map<ir::ValueId, int> value_scopes_;
  std::unordered_map<ir::ValueId, int> last_read_in_;  // For each cell, a scope.
  std::unordered_map<ir::ValueId, ir::TiledAxis> walked_axes_;
  std::vector<Reference> references_;
};

}  // namespace smalt::lang
