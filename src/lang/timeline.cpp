#include <fmt/core.h>
#include <smalt/hardware.h>
#include <smalt/timeline.h>

#include <algorithm>
#include <exception>

#include "lang/trace.h"

namespace smalt {

void detail::mark_region(std::string_view name, bool is_start, SourceLocation where) {
  lang::Trace& trace = lang::Trace::at(where);
  const lang::Trace::PinnedLocation pinned(trace);
  trace.check_all_threads("a timed region");
  std::vector<std::string>& names = trace.function().region_names;
  const auto number = std::ranges::find(names, name) - names.begin();
  if (number == std::ssize(names)) names.emplace_back(name);
  if (2 * names.size() >= 1U << ir::kMarkCodeBits)
    trace.fail(ErrorCode::limit_exceeded, "the kernel has too many names of regions",
               "use one name in a loop");
  if (!trace.function().is_timed) return;

  // The first thread of each warpgroup of a role appends to the list of its warp.
  const ir::ValueId warp = trace.use(inline_ptx("mov.u32 $0, %tid.x;", i32, {}) / 32);
  const auto lists =
      lang::Reference::of_tensor(trace, static_cast<int>(trace.function().signature.size()) - 1);
  trace.function().launch.uses.back().is_stored = true;
  ir::Builder builder = trace.builder();
  const ir::Expr count = builder.read(trace.mark_count);
  const auto [address, has_room] = locate(builder, lists, {builder.index(ir::Op::block_index), warp, count});
  const ir::ValueId writes = builder.expr(has_room) & equal(builder.index(ir::Op::thread_index) & 127, 0);
  builder.write(trace.mark_count, minimum(count + 1, builder.expr(builder.integer(ir::kMostMarks))));
  volatile_ptx(fmt::format(".reg .b64 mark;\nmov.u64 mark, %globaltimer;\nshl.b64 mark, mark, {};\n"
                           "or.b64 mark, mark, {};\n@$1 st.global.u64 [$0], mark;",
                           ir::kMarkCodeBits, 2 * number + (is_start ? 2 : 3)),
               {trace.wrap(address), trace.wrap(writes)});
}

TimedRegion::TimedRegion(std::string name, SourceLocation where)
    : name_(std::move(name)), where_(where), exceptions_(std::uncaught_exceptions()) {
  detail::mark_region(name_, true, where_);
}

TimedRegion::~TimedRegion() noexcept(false) {
  if (std::uncaught_exceptions() == exceptions_) detail::mark_region(name_, false, where_);
}

}  // namespace smalt
