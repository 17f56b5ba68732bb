#include "passes/stages.h"

#include "ir/tma.h"
#include "passes/passes.h"
#include "support/arithmetic.h"

namespace smalt::passes {

using namespace ir;

bool is_fetched_by_tma(const Function& function, const View& view) {
  if (function.signature[view.form.argument].is_empty) return false;
  Function scratch{.target = function.target, .signature = function.signature};
  Region unused;
  Builder builder(scratch, unused, {});
  const auto copied = [&](ValueId value) { return scratch.add_value(function[value]); };
  View source = view;
  for (ValueId& start : source.origin) start = copied(start);
  for (std::optional<View::Limit>& limit : source.limits) {
    if (limit) limit = {copied(limit->lower), copied(limit->upper)};
  }
  const View staged = View::of_shared(builder, builder.integer(0), view.dtype, stage_layout(function, view));
  return TmaCopy(scratch, source, staged, false).obstacle().empty();
}

std::vector<int64_t> stage_offsets(const Function& function, const Origins& origins,
                                   const Operation& acquire) {
  std::vector<int64_t> offsets{0};
  for (ValueId view : acquire.operands)
    offsets.push_back(offsets.back() +
                      round_up(stage_layout(function, origins.view(view)).bytes(), kTileAlignment));
  return offsets;
}

std::unordered_map<ValueId, ValueId> stages_of_values(const Function& function) {
  std::unordered_map<ValueId, ValueId> stages;
  walk(function.body, [&](const Operation& operation) {
    if (operation.op == Op::acquire) stages[operation.result] = operation.result;
    if (operation.result == kNoValue || operation.op == Op::load || operation.op == Op::load_at) return;
    for (ValueId operand : operation.operands) {
      if (const auto found = stages.find(operand); found != stages.end())
        stages.emplace(operation.result, found->second);
    }
  });
  return stages;
}

std::vector<RingFacts> ring_facts(const Function& function, const Origins& origins) {
  const std::unordered_map<ValueId, ValueId> stages = stages_of_values(function);
  std::vector<RingFacts> rings(function.rings.size());
  walk(function.body, [&](const Operation& operation) {
    if (operation.op == Op::acquire) {
      RingFacts& ring = rings[operation.as<Fetch>().ring];
      ring.stage_bytes = std::max(ring.stage_bytes, stage_offsets(function, origins, operation).back());
      ring.has_multicast |= operation.as<Fetch>().multicast_views != 0;
      for (ValueId view : operation.operands)
        (is_fetched_by_tma(function, origins.view(view)) ? ring.has_tma : ring.has_thread_copies) = true;
      return;
    }
    const Op op = operation.op;
    const bool is_issued = op == Op::tensor_product || (op == Op::mma && function.accumulator_lanes);
    if (!is_issued && op != Op::load && op != Op::load_at && op != Op::mma_sync) return;
    for (ValueId operand : operation.operands) {
      const auto stage = stages.find(operand);
      if (stage == stages.end()) continue;
      RingFacts& ring = rings[origins.of(stage->second)->as<Fetch>().ring];
      (is_issued ? ring.has_issued_reads : ring.has_ordinary_reads) = true;
    }
  });
  return rings;
}

}  // namespace smalt::passes
