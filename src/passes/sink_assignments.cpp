#include <algorithm>
#include <map>
#include <utility>

#include "passes/analysis.h"
#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;

class Sinking {
 public:
  explicit Sinking(Function& function)
      : accumulators_(accumulators_of(function)), positions_(function.values.size()) {
    int position = 0;
    walk(function.body, [&](const Operation& operation) {
      if (operation.result != kNoValue) positions_[operation.result] = ++position;
    });
  }

  void sink(Region& region) {
    Region sunk;
    Stretch stretch;
    for (Operation& operation : region) {
      for (ValueId& operand : operation.operands) {
        if (const auto read = reads_.find(operand); read != reads_.end()) operand = read->second;
      }
      const bool is_access = operation.op == Op::read || operation.op == Op::write;
      if (!is_access || accumulators_.contains(operation.operands[0])) {
        if (operation.op == Op::variable && !accumulators_.contains(operation.result))
          stretch.contents[operation.result] = operation.operands[0];
        const bool ends_stretch = operation.op == Op::break_unless || !operation.body.empty();
        if (ends_stretch) append(std::exchange(stretch, {}), sunk);
        sink(operation.body);
        (ends_stretch ? sunk : stretch.others).push_back(std::move(operation));
      } else if (const ValueId cell = operation.operands[0]; operation.op == Op::write) {
        stretch.contents[cell] = operation.operands[1];
        stretch.writes[cell] = std::move(operation);
      } else if (const auto [known, is_new] = stretch.contents.try_emplace(cell, operation.result); is_new) {
        stretch.reads.push_back(std::move(operation));
      } else {
        reads_[operation.result] = known->second;
      }
    }
    append(std::move(stretch), sunk);
    region = std::move(sunk);
  }

 private:
  /// The operations between one loop or branch and the next.
  struct Stretch {
    Region reads;
    Region others;
    std::map<ValueId, Operation> writes;
    std::unordered_map<ValueId, ValueId> contents;
  };

  void append(Stretch stretch, Region& region) const {
    Region writes;
    for (auto& [cell, write] : stretch.writes) writes.push_back(std::move(write));
    const auto by_last_operand = [&](const Operation& access) { return positions_[access.operands.back()]; };
    std::ranges::stable_sort(stretch.reads, {}, by_last_operand);
    std::ranges::stable_sort(writes, {}, by_last_operand);
    for (Region* part : {&stretch.reads, &stretch.others, &writes})
      std::ranges::move(*part, std::back_inserter(region));
  }

  std::unordered_set<ValueId> accumulators_;
  std::vector<int> positions_;
  std::unordered_map<ValueId, ValueId> reads_;
};

}  // namespace

void sink_assignments(Function& function) { Sinking(function).sink(function.body); }

}  // namespace smalt::passes
