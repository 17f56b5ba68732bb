#include <smalt/blackwell.h>

#include "lang/operands.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using ir::Op;
using lang::Trace;

constexpr int kAnswerBytes = 16;
/// The next question can be asked while a slow warp has yet to read the last answer.
constexpr int kSlots = 2;

Trace& trace_for_stealing(SourceLocation where) {
  Trace& trace = Trace::at(where);
  lang::require_feature(trace, &TargetLimits::has_work_stealing, "work stealing",
                        "use tiles(), which works on every target");
  return trace;
}

ir::ValueId address_of(Trace& trace, const Ref& answer) {
  const lang::Reference reference = trace.use(answer);
  const ir::View view = plain_view(trace, reference, "work stealing", true);
  if (view.shape.size() != 1 || view.shape[0] * byte_size(view.dtype) != kAnswerBytes ||
      vector_bytes(trace.function(), view) != kAnswerBytes) {
    trace.fail(ErrorCode::invalid_view,
               fmt::format("an answer takes 16 aligned bytes, not {}", reference.describe(trace)),
               "use shared({4}, i32)");
  }
  ir::Builder builder = trace.builder();
  return locate(builder, reference, {builder.integer(0)}).first;
}

}  // namespace

void try_steal(const Ref& answer, const Barrier& barrier, SourceLocation where) {
  Trace& trace = trace_for_stealing(where);
  if (!trace.is_inside(Op::one_thread))
    trace.fail(ErrorCode::misplaced_operation, "every thread would steal a block",
               "put this within one_thread()");
  std::vector<ir::ValueId> operands{address_of(trace, answer), trace.use(barrier.address())};
  trace.builder().effect(Op::try_steal, std::move(operands));
}

Value stolen_block(const Ref& answer, SourceLocation where) {
  Trace& trace = trace_for_stealing(where);
  const ir::ValueId address = address_of(trace, answer);
  const ir::ValueId block = trace.builder().value(Op::stolen_block, {}, {address});
  trace.builder().effect(Op::fence_async_proxy);  // The next answer is written through the async proxy.
  return trace.wrap(block);
}

WorkStealing::WorkStealing(int warps, SourceLocation where)
    : answers_(shared({kSlots, kAnswerBytes / 4}, i32, {.swizzle = 0}, where)),
      answered_(kSlots, 1, where),
      read_(kSlots, warps * trace_for_stealing(where).function().launch.cluster_blocks, where) {}

void WorkStealing::for_each(const std::function<void(const Value& block)>& body, bool asks,
                            SourceLocation where) const {
  Trace& trace = trace_for_stealing(where);
  const bool has_cluster = trace.function().launch.cluster_blocks > 1;
  std::optional<Trace::PinnedLocation> pinned(trace);
  Value first = block_index() - cluster_rank();
  Value count = 0;
  while_loop([&] { return first >= 0; },
             [&] {
               const Value slot = count & (kSlots - 1), phase = count / kSlots;
               if (asks) {
                 one_thread([&] {
                   answered_[slot].arrive_expecting(kAnswerBytes);
                   when(cluster_rank() == 0, [&] {
                     read_[slot].wait(phase ^ 1, has_cluster ? Handover::stores : Handover::signal_only);
                     try_steal(answers_[slot], answered_[slot]);
                   });
                 });
               }
               const Value block = first + cluster_rank();
               pinned.reset();
               body(block);
               pinned.emplace(Trace::at(where));

               answered_[slot].wait(phase, has_cluster ? Handover::stores : Handover::signal_only);
               first = stolen_block(answers_[slot]);
               trace.builder().effect(Op::sync_warp);
               one_lane_per_warp([&] { has_cluster ? read_[slot].arrive_in(0) : read_[slot].arrive(); });
               count += 1;
             });
}

}  // namespace smalt
