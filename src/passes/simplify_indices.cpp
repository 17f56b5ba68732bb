#include <algorithm>

#include "passes/analysis.h"
#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;

using Replacements = std::unordered_map<ValueId, ValueId>;

/// Finds the reads of a cell that starts at 0 just outside the loop, and that each turn adds 1 to.
void find_counters(const Function& function, const Origins& origins, const Region& region,
                   const std::unordered_map<ValueId, int>& write_counts, Replacements& replacements) {
  std::unordered_set<ValueId> zeros;
  for (const Operation& loop : region) {
    if (loop.op == Op::variable && function[loop.result].type == Type{i32, {}, Storage::cell} &&
        origins.is_zero(loop.operands[0]))
      zeros.insert(loop.result);
    find_counters(function, origins, loop.body, write_counts, replacements);
    if (loop.op != Op::loop || !origins.is_zero(loop.operands[0]) || function[loop.operands[2]].constant != 1)
      continue;
    std::unordered_map<ValueId, std::vector<ValueId>> reads;  // So far, by cell.
    const auto note_read = [&](const Operation& operation) {
      if (operation.op == Op::read && zeros.contains(operation.operands[0]))
        reads[operation.operands[0]].push_back(operation.result);
    };
    for (const Operation& operation : loop.body) {
      note_read(operation);
      if (!zeros.empty()) walk(operation.body, note_read);
      if (operation.op != Op::write || write_counts.at(operation.operands[0]) != 1) continue;
      const std::vector<ValueId>& earlier = reads[operation.operands[0]];
      const Operation* sum = origins.of(operation.operands[1]);
      if (sum == nullptr || sum->op != Op::add || function[sum->operands[1]].constant != 1 ||
          std::ranges::count(earlier, sum->operands[0]) == 0)
        continue;
      for (ValueId read : earlier) replacements[read] = loop.result;
    }
  }
}

/// A loop that counts up from a constant would take millions of turns outside its tensor to get there.
bool is_within_bound(const Function& function, const Operation* index, ValueId bound) {
  if (index == nullptr) return false;
  if (index->op == Op::loop)
    return function[index->operands[0]].constant && function[index->operands[2]].constant == 1;
  return index->op == Op::tile_index && function.launch.grid &&
         kMaxExtent / function.launch.grid->axes[index->number()].tile_size <= function[bound].constant;
}

}  // namespace

void simplify_indices(Function& function) {
  std::unordered_map<ValueId, int> write_counts;
  walk(function.body, [&](const Operation& operation) {
    if (operation.op == Op::write) ++write_counts[operation.operands[0]];
  });
  const Origins origins(function);
  Replacements replacements;
  find_counters(function, origins, function.body, write_counts, replacements);

  walk(function.body, [&](const Operation& operation) {
    if (operation.op != Op::bound_index && operation.op != Op::reinterpret) return;
    const auto replaced = replacements.find(operation.operands[0]);
    const ValueId index = replaced != replacements.end() ? replaced->second : operation.operands[0];
    const bool is_needless =
        operation.op == Op::reinterpret
            ? function[operation.result].type == Type{i32} && function[index].type == Type{i32}
            : is_within_bound(function, origins.of(index), operation.operands[1]);
    if (is_needless) replacements[operation.result] = index;
  });
  replace_uses(function.body, replacements);
}

}  // namespace smalt::passes
