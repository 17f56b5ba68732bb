#pragma once

#include <smalt/error.h>
#include <smalt/signature.h>
#include <smalt/target.h>

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "ir/launch_plan.h"
#include "ir/opcodes.h"
#include "layout/layout.h"
#include "layout/shared_layout.h"

namespace smalt::ir {

/// An index into `Function::values`. A value is assigned once; what changes lives in cells.
using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;

enum class Storage : uint8_t { registers, cell, shared };

struct Type {
  DType dtype = i32;
  Shape shape;  ///< Empty for a scalar.
  Storage storage = Storage::registers;

  bool is_scalar() const { return shape.empty(); }
  bool operator==(const Type&) const = default;
};

struct ValueInfo {
  Type type;
  /// Set for a constant, which needs no operation and is visible everywhere. For a float, these are its bits.
  std::optional<int64_t> constant;
  /// A power of two known to divide an integer.
  int multiple_of = 1;
  std::shared_ptr<const layout::Layout> layout;        ///< Of a tile or its cell, once inferred.
  std::shared_ptr<const layout::SharedLayout> shared;  ///< Of a shared tile.
};

/// Which warps run an effect. All else is computed by whichever roles need it.
enum class Role : uint8_t { compute, loader };

struct WgmmaForm {
  DType input = f16;
  int band = 0;  ///< Which of the accumulator's bands of rows it updates.
  bool is_a_transposed = false;
  bool is_b_transposed = false;
};

using Attribute = std::variant<std::monostate, int64_t, Shape, Parameter, WgmmaForm>;

struct Operation;
using Region = std::vector<Operation>;

/// ir/opcodes.h gives the meaning of each one's operands and attribute.
struct Operation {
  Op op = Op::exit;
  std::vector<ValueId> operands;
  ValueId result = kNoValue;
  Attribute attribute;
  Role role = Role::compute;
  SourceLocation where;
  Region body;

  int64_t number() const { return std::get<int64_t>(attribute); }
};

struct SharedBuffer {
  std::string purpose;  ///< For messages, such as "the staging buffer of the store".
  SourceLocation where;
  int64_t bytes = 0;
  int alignment = 1;
  int64_t offset = 0;  ///< Assigned by the last pass.
};

/// One kernel, specialised for a signature and a target.
struct Function {
  std::string name;
  Target target = Target::sm_90a;
  Signature signature;
  std::vector<std::string> argument_names;
  SourceLocation where;

  std::vector<ValueInfo> values;
  Region setup;  ///< Run by one thread, before the block or cluster starts on the body.
  Region body;
  std::vector<SharedBuffer> shared_buffers;
  LaunchPlan launch;

  int compute_warps = 0;
  int compute_registers = 0;    ///< For each compute thread.
  int loader_registers = 0;     ///< For each loader thread; 0 when registers are not moved between roles.
  int registers_at_launch = 0;  ///< For each thread; 0 leaves it to the assembler.

  const ValueInfo& operator[](ValueId value) const { return values[value]; }
  ValueInfo& operator[](ValueId value) { return values[value]; }
  ValueId add_value(ValueInfo value);
  int add_shared_buffer(SharedBuffer buffer);
};

/// Calls `visit` on each operation in program order, an operation before its body.
template <typename AnyRegion, typename Visitor>
void walk(AnyRegion& region, Visitor&& visit) {
  for (auto& operation : region) {
    visit(operation);
    walk(operation.body, visit);
  }
}

/// Whether `region` has such an operation at any depth.
bool contains(const Region& region, Op op);

/// Makes every use of a key a use of its value.
void replace_uses(Region& region, const std::unordered_map<ValueId, ValueId>& replacements);

/// For each value, a copy of the operation that defines it, without any body.
using Definitions = std::unordered_map<ValueId, Operation>;
Definitions definitions_in(const Region& region);

std::string to_string(const Function& function);

/// Throws an internal `Error` that names `stage` when the function is malformed.
void verify(const Function& function, std::string_view stage);

}  // namespace smalt::ir
