#include "lang/trace.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>

#include "support/diagnostics.h"

namespace smalt::lang {
namespace {

constexpr size_t kMaxNesting = 64;
constexpr size_t kMaxValues = 1'000'000;

thread_local Trace* current_trace = nullptr;

uint64_t next_serial() {
  static std::atomic<uint64_t> serial;
  return ++serial;
}

}  // namespace

Trace::Trace(ir::Function& function, Caller caller)
    : function_(function),
      caller_(std::move(caller)),
      serial_(next_serial()),
      outer_(std::exchange(current_trace, this)),
      where_(function.where) {
  function.launch.uses.resize(function.signature.size());
  scopes_.push_back({0, 0, function.where});
  open_.push_back({0, {}});
  if (function.is_timed) mark_count = builder().variable(builder().integer(0));
}

Trace::~Trace() { current_trace = outer_; }

Trace* Trace::current_if_any() { return current_trace; }

Trace& Trace::at(SourceLocation where) {
  if (current_trace == nullptr) {
    smalt::fail(ErrorCode::misplaced_operation, where, "the tile language was used outside a kernel",
                "pass the function to smalt::Kernel and call that, with tensors");
  }
  if (where.file != nullptr && current_trace->pin_count_ == 0) current_trace->where_ = where;
  return *current_trace;
}

Trace& Trace::current() { return at({}); }

void Trace::fail(ErrorCode code, std::string message, std::string fix) const {
  smalt::fail(code, where_, std::move(message), std::move(fix));
}

Value Trace::scalar_argument(int index) {
  return wrap(builder().parameter({ir::Parameter::Kind::scalar, index}));
}

void Trace::finish() {
  if (!is_outermost()) fail_unclosed();
  function_.body = std::move(open_.front().operation.body);
  check_placement();
}

void Trace::check_placement() const {
  const auto is_tile_work = [&](const ir::Operation& operation) {
    return operation.result != ir::kNoValue && function_[operation.result].type.is_tile();
  };
  const bool has_roles = contains(function_.body, ir::Op::role);
  bool is_after_roles = false;
  for (const ir::Operation& operation : function_.body) {
    const ir::OpKind kind = info(operation.op).kind;
    const bool is_work = is_tile_work(operation) || kind == ir::OpKind::control ||
                         operation.op == ir::Op::acquire ||
                         (kind == ir::OpKind::effect && operation.op != ir::Op::wait_for_prior_kernel);
    if (has_roles && operation.op != ir::Op::role &&
        (is_work || (is_after_roles && kind == ir::OpKind::assignment))) {
      smalt::fail(ErrorCode::misplaced_operation, operation.where,
                  "outside its roles, a kernel that has some only declares buffers, barriers and scalars",
                  "move this into a role");
    }
    is_after_roles |= operation.op == ir::Op::role;
  }
  walk(function_.body, [&](const ir::Operation& scope) {
    if (scope.op != ir::Op::one_thread) return;
    walk(scope.body, [&](const ir::Operation& operation) {
      if (!is_tile_work(operation)) return;
      smalt::fail(ErrorCode::misplaced_operation, operation.where,
                  "a tile belongs to all threads of a role, so one thread cannot compute it",
                  "move this out of one_thread()");
    });
  });
}

ir::Builder Trace::builder() {
  if (function_.values.size() > kMaxValues) {
    fail(ErrorCode::limit_exceeded, fmt::format("the kernel has more than {} values", kMaxValues),
         "an ordinary loop unrolls; use Smalt's range() for a long one");
  }
  return {function_, open_.back().operation.body, where_};
}

// Scopes.

void Trace::open_scope(ir::Operation operation) {
  if (open_.size() > kMaxNesting) {
    fail(ErrorCode::limit_exceeded, fmt::format("loops and branches nest deeper than {} levels", kMaxNesting),
         "merge some of them");
  }
  const auto scope = static_cast<int>(scopes_.size());
  scopes_.push_back({current_scope(), static_cast<int>(open_.size()), where_});
  operation.where = where_;
  if (operation.result != ir::kNoValue) value_scopes_[operation.result] = scope;
  open_.push_back({scope, std::move(operation)});
}

void Trace::close_scope(int scope) {
  if (scope != current_scope()) fail_unclosed();
  if (open_.back().has_lost_variable) {
    where_ = innermost().where;
    fail(ErrorCode::host_control_flow,
         "this loop reads a Value that it also destroys, so the next turn would not see what replaced it",
         "assign to the elements of a container, and do not move to it, swap it or resize it");
  }
  ir::Operation operation = std::move(open_.back().operation);
  open_.pop_back();
  builder().append(std::move(operation));
}

void Trace::in_scope(ir::Operation operation, const std::function<void()>& fill) {
  open_scope(std::move(operation));
  const int scope = current_scope();
  if (fill) fill();
  close_scope(scope);
}

void Trace::check_all_threads(std::string_view what) const {
  if (is_inside(ir::Op::one_thread)) {
    fail(ErrorCode::misplaced_operation, fmt::format("{} needs all threads of the role", what),
         "move it out of one_thread()");
  }
}

void Trace::check_scalar_effect(std::string_view what) const {
  if (warps_may_differ && !is_inside(ir::Op::one_thread)) {
    fail(ErrorCode::misplaced_operation,
         fmt::format("in a kernel that uses warp_index(), {} must say which threads do it", what),
         "put it within one_thread() or one_lane_per_warp()");
  }
}

void Trace::fail_unclosed() const {
  smalt::fail(ErrorCode::host_control_flow, innermost().where, "a `break` or `return` left this traced loop",
              "let its body reach the end; shorten the loop, or choose results with select()");
}

bool Trace::is_inside(ir::Op op) const {
  return std::ranges::any_of(open_, [op](const OpenScope& open) { return open.operation.op == op; });
}

bool Trace::is_open(int scope) const {
  const size_t depth = scopes_[scope].depth;
  return depth < open_.size() && open_[depth].scope == scope;
}

int Trace::scope_of(ir::ValueId id) const {
  const auto found = value_scopes_.find(id);
  return found == value_scopes_.end() ? 0 : found->second;
}

void Trace::check_usable(uint64_t trace, ir::ValueId id, std::string_view what) const {
  if (trace != serial_) {
    fail(ErrorCode::escaped_value, fmt::format("this {} was not made in this kernel", what),
         "pass tensors and scalars as arguments, and keep nothing traced between kernels");
  }
  if (id != ir::kNoValue && !is_open(scope_of(id))) {
    fail(ErrorCode::escaped_value,
         fmt::format("this {} was made inside the loop or branch at {}, which has ended", what,
                     to_string(scopes_[scope_of(id)].where)),
         "give a Value its first contents before that, and assign to it inside");
  }
}

void Trace::check_changeable(ir::ValueId cell, std::string_view what) const {
  // An author who declares barriers carries their phases from tile to tile.
  const bool tracks_phases = !function_.setup.empty() && type(cell).is_scalar();
  for (size_t depth = scopes_[scope_of(cell)].depth + 1; depth < open_.size(); ++depth) {
    const ir::Op op = open_[depth].operation.op;
    if (op == ir::Op::tiles && !tracks_phases) {
      fail(
          ErrorCode::misplaced_operation,
          fmt::format("this {} was declared outside tiles(), whose iterations run on different blocks", what),
          "declare it inside the loop, or use range() for iterations that run in order");
    }
    if (op == ir::Op::one_thread || op == ir::Op::role) {
      fail(ErrorCode::misplaced_operation,
           fmt::format(
               "this {} was declared outside the threads that change it, so the others would not see that",
               what),
           "declare it inside, or pass it on through shared memory");
    }
  }
}

// Values. An object that only its own scope has used just names an IR value. Once an inner scope uses it, it
// moves into a cell, since an assignment later in that loop would change what this use means on the next
// iteration. A pass removes the cells that were never assigned.

Value Trace::wrap(ir::ValueId id) {
  if (!function_[id].constant) value_scopes_.try_emplace(id, current_scope());
  Value value;
  value.id_ = id;
  return value;
}

void Trace::declare(Value& made) const {
  made.trace_ = serial_;
  made.scope_ = current_scope();
}

bool Trace::is_usable(const Value& value) const {
  return value.trace_ == serial_ && value.id_ != ir::kNoValue &&
         is_open(scope_of(value.cell_ != ir::kNoValue ? value.cell_ : value.id_));
}

int Trace::home_depth(const Value& value) const {
  int scope = value.scope_;
  while (!is_open(scope)) scope = scopes_[scope].parent;
  return std::max(scopes_[scope].depth, scopes_[scope_of(value.id_)].depth);
}

ir::ValueId Trace::cell_of(const Value& value) {
  if (value.cell_ == ir::kNoValue) {
    // An open scope's operation has not been appended yet, so this lands just before it.
    OpenScope& home = open_[home_depth(value)];
    value.cell_ = ir::Builder(function_, home.operation.body, where_).variable(value.id_);
    value_scopes_[value.cell_] = home.scope;
    if (walked_axes_.contains(value.id_)) walked_axes_[value.cell_] = walked_axes_[value.id_];
  }
  return value.cell_;
}

ir::Type Trace::type_of(const Value& value) const {
  if (value.id_ == ir::kNoValue) fail(ErrorCode::escaped_value, "this Value was never given contents");
  check_usable(value.trace_, ir::kNoValue, "Value");
  return type(value.id_);
}

ir::ValueId Trace::use(const Value& value) {
  type_of(value);
  check_usable(value.trace_, value.cell_ != ir::kNoValue ? value.cell_ : value.id_, "Value");
  if (value.cell_ == ir::kNoValue && home_depth(value) == std::ssize(open_) - 1) return value.id_;
  const ir::ValueId cell = cell_of(value);
  const ir::ValueId current = builder().read(cell);
  value_scopes_[current] = last_read_in_[cell] = current_scope();
  if (walked_axes_.contains(cell)) walked_axes_[current] = walked_axes_[cell];
  return current;
}

void Trace::copy(Value& made, const Value& source) {
  if (is_usable(source)) {
    made.id_ = use(source);
    made.cell_ = ir::kNoValue;
    if (made.trace_ != serial_) declare(made);
    return;
  }
  // Copying is harmless; using the copy reports what is wrong, with a line.
  if (source.id_ != ir::kNoValue) made.trace_ = source.trace_;
  made.id_ = source.id_;
  made.cell_ = source.cell_;
}

void Trace::assign(Value& target, const Value& source) {
  const bool is_carried =
      is_usable(target) && (target.cell_ != ir::kNoValue || home_depth(target) < std::ssize(open_) - 1);
  if (!is_carried || scope_of(cell_of(target)) == current_scope()) {
    const ir::ValueId id = source.id_ == ir::kNoValue ? source.id_ : use(source);
    if (!is_usable(target)) declare(target);
    target.id_ = id;
    target.cell_ = ir::kNoValue;
    return;
  }
  const ir::ValueId id = use(source);
  const ir::Type before = type(target.id_);
  if (const ir::Type after = type(id); after != before) {
    fail(after.dtype != before.dtype ? ErrorCode::dtype_mismatch : ErrorCode::shape_mismatch,
         fmt::format("a Value that enters a loop or branch as {} {} is assigned {} {} inside it",
                     shape_text(before.shape), before.dtype, shape_text(after.shape), after.dtype),
         fmt::format("assign it {} {}, or start it as {} {}, which {} makes", shape_text(before.shape),
                     before.dtype, shape_text(after.shape), after.dtype,
                     after.is_scalar() ? "cast()" : "full()"));
  }
  check_changeable(target.cell_, "Value");
  walked_axes_.erase(target.cell_);
  builder().write(target.cell_, id);
}

void Trace::retire(const Value& value) {
  const auto read = last_read_in_.find(value.cell_);
  if (value.trace_ != serial_ || read == last_read_in_.end()) return;
  for (OpenScope& open : open_) {
    // Scopes are numbered as they open.
    if (ir::is_loop(open.operation.op) && scope_of(value.cell_) < open.scope && open.scope <= read->second)
      open.has_lost_variable = true;
  }
}

bool Trace::is_made_from(const Value& tile, const Value& variable) {
  if (tile.trace_ != serial_) return false;
  OpenScope& open = open_.back();
  while (open.followed < open.operation.body.size()) {
    const ir::Operation& made = open.operation.body[open.followed++];
    if (made.result == ir::kNoValue || !type(made.result).is_tile()) continue;
    std::set<ir::ValueId>& cells = open.cells_behind[made.result];
    if (made.op == ir::Op::read) cells.insert(made.operands[0]);
    for (ir::ValueId operand : made.operands)
      cells.insert(open.cells_behind[operand].begin(), open.cells_behind[operand].end());
  }
  return open.cells_behind[tile.id_].contains(variable.cell_) && type(tile.id_) == type(variable.id_);
}

Value Trace::mark_update(const Value& variable, const Value& tile) {
  const ir::ValueId id = use(tile);
  return wrap(builder().value(ir::Op::mark_update, type(id), {variable.cell_, id}));
}

// References.

Ref Trace::wrap(Reference reference) {
  for (ir::ValueId id : reference.values()) wrap(id);
  references_.push_back(std::move(reference));
  return {serial_, static_cast<int32_t>(references_.size()) - 1};
}

Reference Trace::use(const Ref& ref) const {
  check_usable(ref.trace_, ir::kNoValue, "Ref");
  const Reference& reference = references_[ref.id_];
  for (ir::ValueId id : reference.values()) check_usable(serial_, id, "Ref");
  return reference;
}

ir::ValueId Trace::use(const Accumulator& accumulator) const {
  check_usable(accumulator.trace_, accumulator.cell_, "Accumulator");
  return accumulator.cell_;
}

void Trace::note_load(const Reference& reference) {
  if (reference.root().is_shared()) return;
  ir::TensorUse& use = function_.launch.uses[reference.root().form.argument];
  use.is_loaded = true;
  if (!use.is_stored) use.where = where_;
}

void Trace::note_store(const Reference& reference, bool is_update) {
  const Reference& root = reference.root();
  if (root.fetched_from) {
    fail(ErrorCode::misplaced_operation, "a tile that a pipeline yields cannot be stored to",
         "store to an output tensor, or to a buffer from shared()");
  }
  if (root.is_shared()) {
    function_.has_authors_stores = true;
    return;
  }
  ir::TensorUse& use = function_.launch.uses[root.form.argument];
  use.is_stored = true;
  use.is_updated |= is_update;
  use.where = where_;
}

int64_t Trace::fix_extent(int argument, int axis) {
  const std::optional<int64_t> extent = caller_.extent(argument, axis);
  if (!extent) {
    fail(ErrorCode::invalid_argument,
         fmt::format("the kernel fixes extent {} of {}, but it is being compiled with no tensors", axis,
                     describe(argument)),
         "give compile() the shapes, or the tensors");
  }
  return function_.launch.fixed_extents[{argument, axis}] = *extent;
}

void Trace::require_same_extent(ir::ValueId index, const ir::TiledAxis& indexed) {
  const auto walked = walked_axes_.find(index);
  if (walked == walked_axes_.end() || walked->second == indexed) return;
  function_.launch.requirements.push_back({walked->second, indexed, where_});
}

}  // namespace smalt::lang

namespace smalt {

Value::Value() {
  if (lang::Trace* trace = lang::Trace::current_if_any()) trace->declare(*this);
}

Value::Value(const Value& other) : Value() { lang::Trace::current().copy(*this, other); }

void Value::retire() const {
  if (lang::Trace* trace = lang::Trace::current_if_any()) trace->retire(*this);
}

Value& Value::operator=(const Value& other) {
  if (this != &other) lang::Trace::current().assign(*this, other);
  return *this;
}

DType Value::dtype() const { return lang::Trace::current().type_of(*this).dtype; }
Shape Value::shape() const { return lang::Trace::current().type_of(*this).shape; }

Value::operator bool() const {
  lang::Trace::current().fail(ErrorCode::host_control_flow,
                              "a traced value was used as a C++ bool, but is not known until the kernel runs",
                              "use select(condition, a, b), and & or | in place of && or ||");
}

}  // namespace smalt
