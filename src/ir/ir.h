#pragma once

#include <smalt/error.h>
#include <smalt/layout.h>
#include <smalt/options.h>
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
#include "layout/tensor_memory.h"
#include "support/target_limits.h"

namespace smalt::ir {

/// An index into `Function::values`. A value is assigned once; what changes lives in cells.
using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;
/// In place of an argument's number, for shared memory.
inline constexpr int kShared = -1;

inline constexpr int kBarrierBytes = 8;
// Of the 16 named barriers, 0 is the block's and the next seven are the roles'.
inline constexpr int kFirstAuthorsBarrier = 8;
inline constexpr int kFirstTurnBarrier = 14;

/// For a barrier that only orders tcgen05 operations, which have fences of their own.
inline constexpr int kRelaxedInCluster = 2;

enum class Storage : uint8_t { registers, cell, memory };

struct Type {
  DType dtype = i32;
  Shape shape;  ///< Empty for a scalar.
  Storage storage = Storage::registers;

  bool is_scalar() const { return shape.empty(); }
  /// In registers or a cell, and so in need of a layout.
  bool is_tile() const { return !shape.empty() && storage != Storage::memory; }
  bool operator==(const Type&) const = default;
};

/// Position p along an axis of a view is `origin + p * step` along an axis of what it views.
struct ViewAxis {
  int base_axis = 0;
  int64_t step = 1;
};

/// What is known of a view at compile time.
struct ViewForm {
  int argument = kShared;
  std::shared_ptr<const SharedLayout> shared;
  std::vector<ViewAxis> axes;
  Cache cache = Cache::normal;
  bool is_remote = false;     ///< In another block of the cluster.
  int authors_buffer = -1;    ///< Set in a buffer that the author declared, and so synchronises.
  unsigned limited_axes = 0;  ///< A bit for each base axis that has bounds of its own.
};

struct ValueInfo {
  Type type;
  /// Set for a constant, which needs no operation and is visible everywhere. For a float, these are its bits.
  std::optional<int64_t> constant;
  /// A power of two known to divide an integer.
  int multiple_of = 1;
  std::shared_ptr<const Layout> layout;  ///< Of a tile or its cell, once inferred.
  std::shared_ptr<const ViewForm> view;
};

/// Which warps run an effect of a kernel that has rings. All else is computed by whichever of them need it.
enum class Role : uint8_t { compute, loader, issuer };

struct Warps {
  int first = 0;
  int count = 0;
  int registers = 0;  ///< For each thread; 0 keeps what it had at launch.
};

struct Fold {
  Op combine = Op::add;
  int axis = 0;
};

struct Access {
  int argument = kShared;
  bool is_remote = false;
  Cache cache = Cache::normal;
  std::optional<Ordering> ordering;
  Atomic atomic = Atomic::add;
};

struct Pin {
  std::shared_ptr<const Layout> layout;
  bool may_convert = true;
};

struct Fetch {
  int ring = 0;
  unsigned multicast_views = 0;  ///< A bit for each view that all blocks of the cluster want.
};

struct Tma {
  int multicast_mask = 0;
  Cache cache = Cache::normal;
  std::optional<Atomic> reduction;
  bool is_leader_tracked = false;  ///< The barrier may be in the other block of the pair.
  bool has_four_rows = false;      ///< The coordinates are a column and four rows.
};

struct WgmmaForm {
  DType a = f16;
  DType b = f16;
  Shape origin;  ///< Row, column and depth.
  int64_t columns = 0;
  bool is_a_transposed = false;
  bool is_b_transposed = false;
  bool overwrites = false;
};

struct TensorAccess {
  layout::TensorLayout memory;
  bool by_rows = false;  ///< What the author asked of a load.
};

struct Tcgen05Form {
  DType a = f16;
  DType b = f16;
  DType sum = f32;
  layout::TensorLayout memory;  ///< Of the accumulator.
  int64_t rows = 0;
  bool is_sparse = false;
  std::optional<DType> scale;
  int scales_in_step = 0;  ///< Of each row, for one instruction.
  int b_scale_groups = 1;  ///< Of 128 columns.
};

struct Tcgen05Kind {
  std::string name;
  bool is_sparse = false;
};

using Attribute = std::variant<std::monostate, int64_t, Shape, std::string, Parameter, Warps, Fold, Access,
                               Pin, Fetch, Tma, WgmmaForm, TensorAccess, Tcgen05Form, Tcgen05Kind>;

struct Operation;
using Region = std::vector<Operation>;

/// ir/opcodes.h gives the meaning of each one's operands and attribute.
struct Operation {
  Op op = Op::sync_warp;
  std::vector<ValueId> operands;
  ValueId result = kNoValue;
  Attribute attribute;
  Role role = Role::compute;
  SourceLocation where;
  Region body;

  /// 0 when there is no attribute.
  int64_t number() const { return attribute.index() == 0 ? 0 : std::get<int64_t>(attribute); }
  template <typename Kind>
  const Kind& as() const {
    return std::get<Kind>(attribute);
  }
};

struct SharedBuffer {
  std::string purpose;  ///< For messages, such as "the store".
  SourceLocation where;
  int64_t bytes = 0;
  int alignment = 1;
  int64_t offset = 0;  ///< Assigned by the last pass.
};

struct TensorBuffer {
  SourceLocation where;
  int64_t columns = 0;
};

/// Stages of shared memory that the loader fills in turn.
struct Ring {
  int64_t stages = 0;  ///< 0 until planned, if the author left it open.
  SourceLocation where;
};

/// Who fills the rings: TMA needs one thread, and other copies all four warps.
enum class Loader : uint8_t { none, one_thread, warpgroup };

/// One kernel, specialised for a signature and a target.
inline bool has_paired_form(Op op, DType dtype) {
  return (dtype == f16 || dtype == bf16) &&
         (op == Op::add || op == Op::subtract || op == Op::multiply || op == Op::fma);
}

/// A mark is the clock above a code: twice the region's number, plus 2 for its start or 3 for its end.
inline constexpr int kMarkCodeBits = 16;
inline constexpr int kMostMarks = 2048;  ///< Of one warpgroup in a launch.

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
  std::vector<TensorBuffer> tensor_buffers;  ///< Side by side.
  std::vector<Ring> rings;
  LaunchPlan launch;

  Warps compute;  ///< Of a kernel without roles of the author's; 0 warps until planned.
  Loader loader = Loader::none;
  int loader_registers = 0;     ///< 0 when registers are not moved between roles.
  int registers_at_launch = 0;  ///< For each thread; 0 leaves it to the assembler.
  /// Set when the accumulators of `mma` are in tensor memory, and an issuer thread starts their products.
  std::optional<layout::Lanes> accumulator_lanes;
  bool is_collective = false;  ///< Whether tcgen05 works on pairs of blocks.
  bool allows_conversions = true;
  bool has_authors_stores = false;       ///< Whether ordinary stores fill a buffer of the author's.
  std::vector<std::string> conversions;  ///< A line for each that inference inserted.
  std::vector<std::string> region_names;
  bool is_timed = false;  ///< Whether the ends of regions leave marks, in one more argument.

  const ValueInfo& operator[](ValueId value) const { return values[value]; }
  ValueInfo& operator[](ValueId value) { return values[value]; }
  const TargetLimits& limits() const { return limits_of(target); }
  ValueId add_value(ValueInfo value);
  int add_shared_buffer(SharedBuffer buffer);
  int64_t tensor_columns() const;
};

/// Calls `visit` on each operation in program order, an operation before its body.
template <typename AnyRegion, typename Visitor>
void walk(AnyRegion& region, Visitor&& visit) {
  for (auto& operation : region) {
    visit(operation);
    walk(operation.body, visit);
  }
}

/// Calls `visit(region, warps)` on the body of each role, or on the whole kernel when it has none.
template <typename Visitor>
void for_each_role(Function& function, Visitor&& visit) {
  bool has_roles = false;
  for (Operation& operation : function.body) {
    if (operation.op != Op::role) continue;
    has_roles = true;
    visit(operation.body, std::get<Warps>(operation.attribute));
  }
  if (!has_roles) visit(function.body, function.compute);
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
