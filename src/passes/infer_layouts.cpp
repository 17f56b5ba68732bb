#include <algorithm>
#include <numeric>

#include "ir/builder.h"
#include "layout/fragments.h"
#include "passes/passes.h"
#include "support/arithmetic.h"
#include "support/target_limits.h"

namespace smalt::passes {
namespace {

using namespace ir;
using layout::Layout;

/// The layout from which `broadcast` makes its result by renaming alone.
Layout source_layout(const Function& function, const Operation& broadcast, const Layout& result) {
  const Shape& sources = std::get<Shape>(broadcast.attribute);
  return result.projected(function[broadcast.operands[0]].type.shape, {sources.begin(), sources.end()});
}

/// Tiles joined by elementwise operations and cells form a group with one layout. A group takes the first
/// layout that reaches it, so there is no search; a broadcast that wanted another gets a conversion.
class Inference {
 public:
  explicit Inference(Function& function)
      : function_(function), leaders_(function.values.size()), groups_(leaders_.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  void run() {
    walk(function_.body, [&](const Operation& operation) { join_operands(operation); });
    walk(function_.body, [&](const Operation& operation) { survey(operation); });
    walk(function_.body, [&](const Operation& operation) {
      if (operation.op != Op::mma) return;
      const ValueId sum = operation.operands[0];
      assign(sum, layout::accumulator_layout(function_[sum].type.shape, function_.compute_warps));
    });
    // Larger tiles go first, so that what is broadcast into them can follow.
    std::ranges::stable_sort(tiles_, std::greater(), [&](ValueId tile) {
      const Shape& shape = function_[tile].type.shape;
      return std::pair(element_count(shape), shape.size());
    });
    for (ValueId tile : tiles_) {
      if (!group(tile).layout) assign(tile, coalesced_layout(tile));
    }
    for (ValueId tile : tiles_) function_[tile].layout = group(tile).layout;
  }

 private:
  struct Group {
    std::shared_ptr<const Layout> layout;
    std::vector<const Operation*> broadcasts;  ///< Those whose result is in the group.
    const ArgumentType* tensor = nullptr;      ///< One that the group is stored to, or else loaded from.
  };

  bool is_tile(ValueId value) const {
    return value != kNoValue && !function_[value].type.is_scalar() &&
           function_[value].type.storage != Storage::shared;
  }

  ValueId leader(ValueId value) {
    while (leaders_[value] != value) value = leaders_[value] = leaders_[leaders_[value]];
    return value;
  }

  Group& group(ValueId value) { return groups_[leader(value)]; }

  void join_operands(const Operation& operation) {
    const Op op = operation.op;
    if (info(op).kind != OpKind::elementwise && op != Op::variable && op != Op::read && op != Op::write)
      return;
    const ValueId first = op == Op::write ? operation.operands[0] : operation.result;
    for (ValueId operand : operation.operands) {
      if (is_tile(operand)) leaders_[leader(operand)] = leader(first);
    }
  }

  void survey(const Operation& operation) {
    if (is_tile(operation.result)) tiles_.push_back(operation.result);
    if (operation.op == Op::broadcast && is_tile(operation.operands[0])) {
      group(operation.result).broadcasts.push_back(&operation);
    } else if (operation.op == Op::store) {
      group(operation.operands[0]).tensor = &function_.signature[operation.number()];
    } else if (operation.op == Op::load && group(operation.result).tensor == nullptr) {
      group(operation.result).tensor = &function_.signature[operation.number()];
    }
  }

  Layout coalesced_layout(ValueId tile) {
    const Shape& shape = function_[tile].type.shape;
    const ArgumentType* tensor = group(tile).tensor;
    const bool has_axis = tensor != nullptr && tensor->contiguous_axis != ArgumentType::kNoContiguousAxis;
    return layout::blocked_layout(
        shape, has_axis ? tensor->contiguous_axis : static_cast<int>(shape.size()) - 1,
        has_axis ? tensor->row_alignment / byte_size(tensor->dtype) : 1, function_.compute_warps * kWarpSize);
  }

  void assign(ValueId tile, Layout layout) {
    std::vector<std::pair<ValueId, Layout>> pending{{tile, std::move(layout)}};
    while (!pending.empty()) {
      auto [value, offered] = std::move(pending.back());
      pending.pop_back();
      Group& reached = group(value);
      if (reached.layout) continue;
      reached.layout = std::make_shared<Layout>(std::move(offered));
      for (const Operation* broadcast : reached.broadcasts) {
        pending.emplace_back(broadcast->operands[0], source_layout(function_, *broadcast, *reached.layout));
      }
    }
  }

  Function& function_;
  std::vector<ValueId> leaders_;
  std::vector<Group> groups_;
  std::vector<ValueId> tiles_;
};

}  // namespace

void infer_layouts(Function& function) {
  Inference(function).run();
  rewrite(function, function.body, Op::broadcast, [&](Builder& builder, Operation& broadcast) {
    ValueId& source = broadcast.operands[0];
    if (!function[source].type.is_scalar()) {
      Layout wanted = source_layout(function, broadcast, *function[broadcast.result].layout);
      if (wanted != *function[source].layout) {
        source = builder.value(Op::convert_layout, function[source].type, {source});
        function[source].layout = std::make_shared<Layout>(std::move(wanted));
      }
    }
    builder.append(std::move(broadcast));
  });
}

}  // namespace smalt::passes
