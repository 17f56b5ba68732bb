#include "passes/pair_products.h"

#include <map>

#include "ir/operand_rules.h"
#include "layout/fragments.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// A fetched tile: its stage, and its place there.
using Slot = std::pair<ValueId, int64_t>;

View half_of_source(Builder& builder, const View& source, int axis) {
  Shape shape = source.shape;
  std::vector<ValueId> offsets(shape.size(), builder.integer(0));
  shape[axis] /= 2;
  offsets[axis] = builder.index(Op::cluster_rank) * shape[axis];
  return source.part(builder, offsets, shape);
}

View half_of_operand(const Function& function, View operand, const View& half_source) {
  operand.form.shared = std::make_shared<SharedLayout>(stage_layout(function, half_source));
  operand.shape[1] /= 2;
  return operand;
}

class Pairing {
 public:
  explicit Pairing(Function& function) : function_(function), origins_(function) {}

  bool is_possible() {
    for (const RingFacts& ring : ring_facts(function_, origins_)) {
      if (ring.has_thread_copies || ring.has_ordinary_reads ||
          (ring.stage_bytes != 0 && !ring.has_issued_reads))
        return false;
    }
    const bool has_misfit = any_within(function_.body, [&](const Operation& product) {
      return product.op == Op::mma && !can_halve(origins_.view(product.operands[2]));
    });
    return !has_misfit && !any_within(function_.body, [&](const Operation& product) {
      return product.op == Op::mma && function_[product.operands[1]].view &&
             axes_.contains(slot_of(origins_.view(product.operands[1])));
    });
  }

  void apply() {
    std::map<Slot, View> halves;
    rewrite(function_, function_.body, Op::acquire, [&](Builder& builder, Operation& acquire) {
      for (int64_t index = 0; index < std::ssize(acquire.operands); ++index) {
        const auto axis = axes_.find({acquire.result, index});
        if (axis == axes_.end()) continue;
        acquire.operands[index] = (halves[axis->first] = half_of_source(
                                       builder, origins_.view(acquire.operands[index]), axis->second))
                                      .pack(builder);
      }
      std::get<Fetch>(acquire.attribute).multicast_views = 0;
      builder.append(std::move(acquire));
    });
    rewrite(function_, function_.body, Op::mma, [&](Builder& builder, Operation& product) {
      const View operand = origins_.view(product.operands[2]);
      product.operands[2] = half_of_operand(function_, operand, halves.at(slot_of(operand))).pack(builder);
      builder.append(std::move(product));
    });
    function_.is_collective = true;
  }

 private:
  Slot slot_of(const View& operand) const {
    const Operation& address = *origins_.of(operand.address);
    return {address.operands[0], address.number()};
  }

  bool can_halve(const View& operand) {
    const Slot slot = slot_of(operand);
    const Operation& acquire = *origins_.of(slot.first);
    const View source = origins_.view(acquire.operands[slot.second]);
    const int axis = operand.form.axes[1].base_axis;
    if ((acquire.as<Fetch>().multicast_views >> slot.second & 1) == 0 ||
        axes_.try_emplace(slot, axis).first->second != axis || operand.shape[1] != source.shape[axis] ||
        operand.shape[1] > layout::kMaxWgmmaColumns ||
        operand.shape[1] % tcgen05_column_step(function_, operand, true) != 0)
      return false;
    Region unused;
    Builder builder(function_, unused, {});
    const View half = half_of_source(builder, source, axis);
    return is_fetched_by_tma(function_, half) &&
           operand_obstacle(function_, half_of_operand(function_, operand, half), 0).empty();
  }

  Function& function_;
  Origins origins_;
  std::map<Slot, int> axes_;  // Along which each right operand is cut.
};

}  // namespace

void pair_products(Function& function) {
  if (Pairing pairing(function); pairing.is_possible()) pairing.apply();
}

}  // namespace smalt::passes
