#include <algorithm>
#include <deque>
#include <numeric>

#include "layout/algebra.h"
#include "layout/conversion.h"
#include "layout/fragments.h"
#include "passes/analysis.h"
#include "passes/layout_rules.h"
#include "passes/passes.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// The operation that asked for a layout.
struct Reason {
  Op op = Op::load;
  SourceLocation where;

  std::string text() const {
    return fmt::format("`{}` at {}",
                       op == Op::pin_layout ? "with_layout"
                       : is_product(op)     ? "mma"
                                            : info(op).name,
                       to_string(where));
  }
};

/// Tiles joined by pointwise operations and cells form a group with one layout. A group takes the first
/// layout that reaches it, so there is no search; an operation that wanted another gets a conversion.
class Inference {
 public:
  Inference(Function& function, const Origins& origins, Region& region, const Warps& warps)
      : function_(function),
        origins_(origins),
        region_(region),
        warps_(warps.count),
        first_warp_(warps.first),
        leaders_(function.values.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  void run() {
    walk(region_, [&](const Operation& operation) { join_operands(operation); });
    walk(region_, [&](const Operation& operation) { survey(operation); });
    walk(region_, [&](const Operation& operation) { anchor(operation); });
    spread();
    walk(region_, [&](const Operation& store) {
      if (store.op == Op::tensor_store)
        offer(store.operands[0], tensor_layouts(store).front(), {store.op, store.where});
    });
    spread();
    has_anchors_ =
        std::ranges::any_of(groups_, [](const auto& each) { return each.second.layout != nullptr; });
    // Larger tiles go first, so that what is broadcast into them can follow.
    std::ranges::stable_sort(makers_, std::greater(), [&](const Operation* maker) {
      const Shape& shape = function_[maker->result].type.shape;
      return std::tuple(element_count(shape), group(maker->result).access != nullptr, shape.size());
    });
    for (const Operation* maker : makers_) {
      const Group& free = group(maker->result);
      const Operation& asker = free.access != nullptr ? *free.access : *maker;
      if (!free.layout) offer(maker->result, coalesced_layout(maker->result), {asker.op, asker.where});
      spread();
    }
    for (const Operation* maker : makers_) function_[maker->result].layout = group(maker->result).layout;
    reconcile(region_);
  }

 private:
  struct Group {
    std::shared_ptr<const Layout> layout;
    Reason reason;
    std::vector<const Operation*> edges;  ///< The operations that relate it to other groups.
    const Operation* access = nullptr;    ///< The load or store that its layout should suit.
    int widest_bytes = 0;                 ///< Of the elements that it loads and stores.
    int reduced_axis = -1;
  };

  bool is_tile(ValueId value) const { return value != kNoValue && function_[value].type.is_tile(); }

  ValueId leader(ValueId value) {
    while (leaders_[value] != value) value = leaders_[value] = leaders_[leaders_[value]];
    return value;
  }

  Group& group(ValueId value) { return groups_[leader(value)]; }

  static bool joins(Op op) {
    return is_pointwise(op) || op == Op::variable || op == Op::read || op == Op::write || op == Op::scan;
  }
  static ValueId accessed_tile(const Operation& access) {
    return access.op == Op::load ? access.result : access.operands[0];
  }
  static ValueId output_of(const Operation& edge) {
    return is_product(edge.op) ? edge.operands[0] : edge.result;
  }

  void join_operands(const Operation& operation) {
    if (!joins(operation.op)) return;
    ValueId first = is_tile(operation.result) ? operation.result : kNoValue;
    for (ValueId operand : operation.operands) {
      if (!is_tile(operand)) continue;
      if (first == kNoValue) first = operand;
      leaders_[leader(operand)] = leader(first);
    }
  }

  void survey(const Operation& operation) {
    const Op op = operation.op;
    if (is_tile(operation.result)) makers_.push_back(&operation);
    if (op == Op::reduce || op == Op::scan)
      group(operation.operands[0]).reduced_axis = operation.as<Fold>().axis;
    if (is_product(op)) prefers_squares_ &= op == Op::mma_sync && !is_tile(operation.operands[1]);
    if (op == Op::load || op == Op::store) {
      // Tensors matter more than shared memory, and stores more than loads.
      const auto weight = [&](const Operation& access) {
        return std::pair(accessed_memory(function_, access) != kShared, access.op == Op::store);
      };
      Group& accessed = group(accessed_tile(operation));
      if (accessed.access == nullptr || weight(operation) > weight(*accessed.access))
        accessed.access = &operation;
      accessed.widest_bytes =
          std::max(accessed.widest_bytes, byte_size(function_[accessed_tile(operation)].type.dtype));
    } else if (!joins(op) && is_tile(output_of(operation))) {
      group(output_of(operation)).edges.push_back(&operation);
      for (ValueId operand : operation.operands) {
        if (is_tile(operand)) group(operand).edges.push_back(&operation);
      }
    }
  }

  /// The layouts in which a tile can move to or from tensor memory, the preferred one first.
  std::vector<Layout> tensor_layouts(const Operation& access) const {
    const auto& [memory, by_rows] = access.as<TensorAccess>();
    const Shape& shape =
        function_[access.op == Op::tensor_load ? access.result : access.operands[0]].type.shape;
    std::vector<Layout> layouts;
    for (const bool style : {by_rows, true}) {
      if (std::optional<Layout> layout = layout::tensor_tile(shape, memory, warps_, style))
        layouts.push_back(std::move(*layout));
    }
    if (layouts.empty() || first_warp_ % kWarpsPerWarpgroup != 0) {
      fail(ErrorCode::invalid_layout, access.where,
           fmt::format("{} warps from warp {} cannot move {} of tensor memory{}", warps_, first_warp_,
                       shape_text(shape), by_rows ? " by rows" : ""),
           "use a role of one or two whole warpgroups, a multiple of 16 columns, and for by_rows 128 rows");
    }
    return layouts;
  }

  Layout anchored_layout(const Operation& operation, const Shape& shape) const {
    if (operation.op == Op::pin_layout) return *operation.as<Pin>().layout;
    if (operation.op == Op::tensor_load) return tensor_layouts(operation).front();
    if (!function_.accumulator_lanes) return layout::accumulator_for(shape, warps_, prefers_squares_);
    return *layout::tensor_tile(shape, {*function_.accumulator_lanes}, warps_, false);
  }

  void anchor(const Operation& operation) {
    if (!is_product(operation.op) && operation.op != Op::pin_layout && operation.op != Op::tensor_load)
      return;
    const ValueId tile = output_of(operation);
    const Shape& shape = function_[tile].type.shape;
    const Layout wanted = anchored_layout(operation, shape);
    if (wanted.thread_count() != warps_ * kWarpSize) {
      fail(ErrorCode::invalid_layout, operation.where,
           fmt::format("this layout is for {} warps, but {} run here", wanted.thread_count() / kWarpSize,
                       warps_),
           fmt::format("make it for {} warps", warps_));
    }
    if (wanted.register_count() > kMaxTileRegisters) {
      fail(ErrorCode::registers_exceeded, operation.where,
           fmt::format("this layout puts {} elements in each thread, but the limit is {}",
                       wanted.register_count(), kMaxTileRegisters),
           "spread the tile over more threads, or make it smaller");
    }
    const Reason reason{operation.op, operation.where};
    if (const Group& held = group(tile); held.layout && *held.layout != wanted) {
      fail(ErrorCode::layout_conflict, operation.where,
           fmt::format(
               "tiles of {} meet in arithmetic or a variable, but {} lays them out as {}, and {} as {}",
               shape_text(shape), held.reason.text(), to_string(*held.layout), reason.text(),
               to_string(wanted)),
           "convert one where they meet, by with_layout() with the other's layout");
    }
    offer(tile, wanted, reason);
  }

  void offer(ValueId tile, const std::optional<Layout>& layout, const Reason& reason) {
    Group& reached = group(tile);
    if (reached.layout || !layout) return;
    reached.layout = std::make_shared<Layout>(*layout);
    reached.reason = reason;
    reached_.push_back(&reached);
  }

  void spread() {
    for (; !reached_.empty(); reached_.pop_front()) {
      const Group& source = *reached_.front();
      for (const Operation* edge : source.edges) {
        Group& output = group(output_of(*edge));
        if (!output.layout)
          offer(output_of(*edge), result_layout(function_, *edge, *source.layout), source.reason);
        for (size_t index = 0; &output == &source && index < edge->operands.size(); ++index) {
          const ValueId operand = edge->operands[index];
          if (is_tile(operand) && !group(operand).layout)
            offer(operand, operand_layout(function_, *edge, index, *source.layout), source.reason);
        }
      }
    }
  }

  Layout layout_for(const View& view, int widest_bytes, int reduced_axis) const {
    const int axis = view.contiguous_axis(function_);
    return blocked(view.shape, axis,
                   std::min(vector_bytes(function_, view) / byte_size(view.dtype), 16 / widest_bytes),
                   reduced_axis);
  }

  /// Where it can, each warp gets whole lines of what is reduced, and so needs no other warp.
  Layout blocked(const Shape& shape, int axis, int vector, int reduced_axis) const {
    if (axis < 0) axis = static_cast<int>(shape.size()) - 1;
    for (int across = 0; reduced_axis == axis && across < std::ssize(shape); ++across) {
      if (across == axis || shape[across] % warps_ != 0) continue;
      Shape part = shape;
      part[across] /= warps_;
      const Layout one = Layout::blocked(part, axis, vector, 1);
      if (one.overhangs(across)) continue;
      Digits threads = one.threads();
      threads.push_back({warps_, across, static_cast<int>(part[across])});
      return {shape, one.registers(), threads};
    }
    return Layout::blocked(shape, axis, vector, warps_);
  }

  Layout coalesced_layout(ValueId tile) {
    const Group& free = group(tile);
    if (free.access == nullptr) return blocked(function_[tile].type.shape, -1, 1, free.reduced_axis);
    return layout_for(origins_.view(free.access->operands.back()), free.widest_bytes, free.reduced_axis);
  }

  // Conversions.

  /// `tile` in the layout that `reason` wants. `result`, if given, names the converted tile.
  ValueId convert(Builder& builder, ValueId tile, const Reason& held, const Layout& wanted,
                  const Reason& reason, bool is_allowed, ValueId result = kNoValue) {
    const Type type = function_[tile].type;
    const Layout from = *function_[tile].layout;
    if (from == wanted && result == kNoValue) return tile;
    const std::optional<layout::WarpExchange> exchange = layout::plan_exchange(from, wanted);
    if (!exchange || !exchange->is_renaming()) {
      const std::string text =
          fmt::format("{} {} goes from {}, for {}, to {}, for {}, {}", shape_text(type.shape), type.dtype,
                      to_string(from), held.text(), to_string(wanted), reason.text(),
                      exchange ? "by shuffles" : "through shared memory");
      if (!is_allowed || !function_.allows_conversions) {
        fail(ErrorCode::layout_conflict, builder.where(), "conversions are forbidden here, but " + text,
             "give both sides one layout, or allow the conversion");
      }
      function_.conversions.push_back(fmt::format("{}: {}", to_string(builder.where()), text));
    }
    if (result == kNoValue) result = builder.laid_out(function_.add_value({type}), wanted);
    builder.append({Op::convert_layout, {tile}, result, {}, Role::compute, builder.where()});
    return result;
  }

  /// Appends `operation` with its result in `natural`, and converts that to its group's layout.
  void append_converted(Builder& builder, Operation operation, const Layout& natural, const Reason& reason) {
    const ValueId result = operation.result;
    const Layout wanted = *function_[result].layout;
    if (natural == wanted) return builder.append(std::move(operation));
    const ValueId made = operation.result =
        builder.laid_out(function_.add_value({function_[result].type}), natural);
    builder.append(std::move(operation));
    convert(builder, made, reason, wanted, group(result).reason, true, result);
  }

  /// A tile that was laid out for another access may use a sliver of each sector here, as in a transposition.
  void coalesce(Builder& builder, Operation access) {
    constexpr int kNarrowRunBytes = 16;
    constexpr int64_t kMostElements = 8192;  // So that the conversion's shared memory is modest.
    const View view = origins_.view(access.operands.back());
    const ValueId tile = accessed_tile(access);
    const int axis = view.contiguous_axis(function_);
    const int size = byte_size(view.dtype);
    const int64_t elements = element_count(view.shape);
    if (const Layout& held = *function_[tile].layout;
        access.op == Op::load && axis >= 0 && held.vector_width(axis, 2) == 1) {
      const Layout reordered = layout::neighbours_first(held, axis);
      if (reordered.vector_width(axis, 16) * size >= kNarrowRunBytes)
        return append_converted(builder, std::move(access), reordered, {Op::load, builder.where()});
    }
    if (view.is_shared() || has_anchors_ || !function_.allows_conversions || axis < 0 ||
        view.shape[axis] * size < 2 * kNarrowRunBytes || elements < warps_ * kWarpSize ||
        elements > kMostElements ||
        layout::run_length(*function_[tile].layout, axis) * size >= kNarrowRunBytes) {
      return builder.append(std::move(access));
    }
    const Reason reason{access.op, access.where};
    if (access.op == Op::load)
      return append_converted(builder, std::move(access), layout_for(view, size, -1), reason);
    access.operands[0] = convert(builder, tile, group(tile).reason, layout_for(view, size, -1), reason, true);
    builder.append(std::move(access));
  }

  void reconcile(Builder& builder, Operation operation) {
    const Op op = operation.op;
    if (op == Op::load || op == Op::store) return coalesce(builder, std::move(operation));
    if (op == Op::tensor_store) {
      const std::vector<Layout> layouts = tensor_layouts(operation);
      if (ValueId& tile = operation.operands[0]; std::ranges::count(layouts, *function_[tile].layout) == 0)
        tile = convert(builder, tile, group(tile).reason, layouts.front(), {op, operation.where}, true);
      return builder.append(std::move(operation));
    }
    if (op == Op::atomic_at && is_tile(operation.result)) {  // Only one thread of those with copies does it.
      const Layout natural = layout::without_copies(*function_[operation.result].layout);
      return append_converted(builder, std::move(operation), natural, {op, builder.where()});
    }
    const bool is_edge = is_product(op) || (op >= Op::broadcast && op <= Op::pin_layout && !joins(op));
    if (!is_edge || operation.operands.empty() || !is_tile(operation.operands[0]))
      return builder.append(std::move(operation));

    const ValueId output = output_of(operation);
    const Layout target =
        is_tile(output) ? *function_[output].layout : Layout({}, {}, {{warps_ * kWarpSize}});
    const Reason reason =
        is_tile(output) && !is_product(op) ? group(output).reason : Reason{op, operation.where};
    const Reason first_reason = group(operation.operands[0]).reason;
    std::vector<std::optional<Layout>> wanted;
    bool follows_result = op != Op::slice;
    for (size_t index = 0; follows_result && index < operation.operands.size(); ++index) {
      wanted.push_back(is_tile(operation.operands[index])
                           ? operand_layout(function_, operation, index, target)
                           : std::nullopt);
      follows_result = wanted.back() || !is_tile(operation.operands[index]);
    }
    if (!follows_result) {
      const std::optional<Layout> natural =
          op == Op::concatenate
              ? std::nullopt
              : result_layout(function_, operation, *function_[operation.operands[0]].layout);
      return append_converted(builder, std::move(operation), natural.value_or(target), first_reason);
    }
    for (size_t index = 0; index < wanted.size(); ++index) {
      ValueId& operand = operation.operands[index];
      if (const std::optional<Layout>& layout = wanted[index])
        operand = convert(builder, operand, group(operand).reason, *layout, reason,
                          op != Op::pin_layout || operation.as<Pin>().may_convert);
    }
    if (op == Op::pin_layout)
      std::tie(operation.op, operation.attribute) = std::pair(Op::reinterpret, Attribute());
    builder.append(std::move(operation));
  }

  void reconcile(Region& region) {
    Region reconciled;
    for (Operation& operation : region) {
      reconcile(operation.body);
      Builder builder(function_, reconciled, operation.where, operation.role);
      reconcile(builder, std::move(operation));
    }
    region = std::move(reconciled);
  }

  Function& function_;
  const Origins& origins_;
  Region& region_;
  int warps_;
  int first_warp_;
  std::vector<ValueId> leaders_;
  std::unordered_map<ValueId, Group> groups_;
  std::vector<const Operation*> makers_;  // Of tiles.
  std::deque<const Group*> reached_;
  bool prefers_squares_ = true;
  bool has_anchors_ = false;
};

}  // namespace

void infer_layouts(Function& function) {
  const Origins origins(function);
  for_each_role(function, [&](Region& region, const Warps& warps) {
    Inference(function, origins, region, warps).run();
  });
}

}  // namespace smalt::passes
