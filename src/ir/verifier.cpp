#include <algorithm>

#include "ir/ir.h"
#include "support/diagnostics.h"

namespace smalt::ir {
namespace {

class Verifier {
 public:
  Verifier(const Function& function, std::string_view stage)
      : function_(function), stage_(stage), states_(function.values.size(), State::undefined) {}

  void check(const Region& region) {
    for (const Operation& operation : region) check(operation);
    for (const Operation& operation : region) retire(operation.result);
  }

 private:
  enum class State : uint8_t { undefined, visible, out_of_scope };

  void require(bool holds, const Operation& operation, std::string_view rule) const {
    if (holds) return;
    internal_error(
        fmt::format("after {}, `{}` breaks a rule of the IR: {}", stage_, info(operation.op).name, rule),
        operation.where);
  }

  bool exists(ValueId value) const { return value >= 0 && value < std::ssize(states_); }

  void retire(ValueId value) {
    if (value != kNoValue) states_[value] = State::out_of_scope;
  }

  void check(const Operation& operation) {
    const OpInfo& op = info(operation.op);
    require(op.operand_count < 0 || op.operand_count == std::ssize(operation.operands), operation,
            "wrong number of operands");
    for (ValueId operand : operation.operands) {
      require(exists(operand) && (function_[operand].constant || states_[operand] == State::visible),
              operation, "an operand is not defined here");
    }
    const bool has_result = op.kind == OpKind::elementwise || op.kind == OpKind::pure ||
                            operation.op == Op::loop ||
                            (operation.op == Op::atomic_at && operation.result != kNoValue);
    require(has_result ? exists(operation.result) : operation.result == kNoValue, operation, "wrong result");
    if (has_result) {
      require(states_[operation.result] == State::undefined, operation, "its result is defined twice");
      states_[operation.result] = State::visible;
    }
    require(op.kind == OpKind::control || operation.body.empty(), operation, "it cannot have a body");
    check_types(operation);
    check(operation.body);
    if (op.kind == OpKind::control) retire(operation.result);
  }

  /// Whether two tiles have their elements in the same registers, as far as is known yet.
  bool is_congruent(ValueId first, ValueId second) const {
    const ValueInfo& a = function_[first];
    const ValueInfo& b = function_[second];
    return a.type.shape == b.type.shape &&
           (!a.layout || !b.layout || a.layout == b.layout || *a.layout == *b.layout);
  }

  void check_pointwise(const Operation& operation) const {
    ValueId first = operation.op == Op::atomic_at ? kNoValue : operation.result;  // That may lack the copies.
    for (ValueId operand : operation.operands) {
      const Type& type = function_[operand].type;
      require(type.storage == Storage::registers, operation, "an operand is not in registers");
      if (type.is_scalar()) continue;
      if (first == kNoValue) first = operand;
      require(is_congruent(operand, first), operation, "its operands differ in shape or layout");
    }
    if (operation.op >= Op::cast) return;
    const DType input = function_[operation.operands.back()].type.dtype;
    for (size_t index = 0; index < operation.operands.size(); ++index) {
      const bool is_condition = operation.op == Op::select && index == 0;
      require(function_[operation.operands[index]].type.dtype == (is_condition ? boolean : input), operation,
              "its operands differ in type");
    }
    require(function_[operation.result].type.dtype == (is_comparison(operation.op) ? boolean : input),
            operation, "wrong result dtype");
    require(operation.op == Op::select || input == boolean || bit_size(input) >= 32 ||
                has_paired_form(operation.op, input),
            operation, "narrow arithmetic");
  }

  void check_cell(const Operation& operation, ValueId cell, ValueId value) const {
    const Type& type = function_[cell].type;
    require(type.storage == Storage::cell && type.dtype == function_[value].type.dtype &&
                is_congruent(cell, value),
            operation, "the cell and the value differ in type");
  }

  void check_scalars(const Operation& operation, size_t first, DType dtype) const {
    for (size_t index = first; index < operation.operands.size(); ++index) {
      require(function_[operation.operands[index]].type == Type{dtype}, operation,
              "wrong type of scalar operand");
    }
  }

  void check_access(const Operation& operation, ValueId tile, ValueId view) const {
    const Type& type = function_[tile].type;
    require(function_[view].view && function_[view].type == Type{type.dtype, type.shape, Storage::memory},
            operation, "the tile does not match the view");
  }

  void check_product(const Operation& operation) const {
    const Type& d = function_[operation.operands[0]].type;
    const Type& a = function_[operation.operands[1]].type;
    const Type& b = function_[operation.operands[2]].type;
    require(d.storage == Storage::cell && a.shape.size() == 2 && b.shape.size() == 2 &&
                a.shape[1] == b.shape[0] &&
                d.shape == Shape{a.shape[0],
                                 b.shape[1] * (operation.op == Op::mma && function_.is_collective ? 2 : 1)},
            operation, "its operands do not multiply");
  }

  void check_types(const Operation& operation) const {
    if (is_pointwise(operation.op)) return check_pointwise(operation);
    const std::vector<ValueId>& operands = operation.operands;
    switch (operation.op) {
      case Op::variable:
        return operands.empty() ? void() : check_cell(operation, operation.result, operands[0]);
      case Op::read: return check_cell(operation, operands[0], operation.result);
      case Op::write: return check_cell(operation, operands[0], operands[1]);
      case Op::load: return check_access(operation, operation.result, operands[0]);
      case Op::store:
      case Op::store_async: return check_access(operation, operands[0], operands[1]);
      case Op::cp_async: return check_access(operation, operands[1], operands[0]);
      case Op::mma:
      case Op::mma_sync:
      case Op::mma_async: return check_product(operation);
      case Op::when:
      case Op::break_unless: return check_scalars(operation, 0, boolean);
      case Op::wgmma: return check_scalars(operation, 2, i64);
      case Op::prefetch_tensor_map:
      case Op::acquire_tensor_map: return check_scalars(operation, 0, i64);
      case Op::edit_tensor_map: return check_scalars(operation, 3, i32);
      case Op::tma_load:
      case Op::tma_store:
      case Op::tma_prefetch: return check_scalars(operation, 1, i32);
      case Op::read_part:
      case Op::write_part:
        return require(function_[operands[0]].type.storage == Storage::cell, operation, "it needs a cell");
      case Op::tensor_store:
      case Op::tensor_copy:
      case Op::tensor_product:
      case Op::tcgen05_copy:
      case Op::tcgen05_mma:
      case Op::release:
      case Op::acquire:
      case Op::repack:
      case Op::mark_update:
      case Op::volatile_ptx: return;
      default: break;
    }
    if (operation.op >= Op::broadcast && operation.op <= Op::fill_padding && !operands.empty()) {
      return require(function_[operands[0]].type.dtype == function_[operation.result].type.dtype, operation,
                     "it changes the dtype");
    }
    check_scalars(operation, 0, i32);
  }

  const Function& function_;
  std::string_view stage_;
  std::vector<State> states_;
};

}  // namespace

void verify(const Function& function, std::string_view stage) {
  Verifier verifier(function, stage);
  verifier.check(function.setup);
  verifier.check(function.body);
}

}  // namespace smalt::ir
