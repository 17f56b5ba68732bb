#include <fmt/core.h>
#include <smalt/files.h>
#include <smalt/timeline.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/backend.h"
#include "runtime/observers.h"

namespace smalt {
namespace runtime {

/// In Chrome's trace format, with a process for each block of each launch and a thread for each warpgroup.
class TimelineRecorder {
 public:
  void add_launch(const ir::Function& kernel, std::span<const uint64_t> marks, int64_t warps) {
    ++launches_;
    const auto first_of = [&](size_t list) { return marks[list * ir::kMostMarks]; };
    const size_t lists = marks.size() / ir::kMostMarks;
    uint64_t start = 0;
    for (size_t list = 0; list < lists; ++list) {
      if (first_of(list) != 0 && (start == 0 || microseconds(first_of(list), start) < 0))
        start = first_of(list);
    }
    const double offset = end_;  // Launches follow one another, without the host's gaps.
    for (size_t list = 0; list < lists; ++list) {
      if (first_of(list) == 0) continue;
      const nlohmann::json track{{"pid", processes_ + list / warps},
                                 {"tid", (processes_ + list / warps) * 100 + list % warps}};
      const auto add = [&](nlohmann::json event) {
        event.update(track);
        events.push_back(std::move(event));
      };
      add({{"ph", "M"},
           {"name", "process_name"},
           {"args", {{"name", fmt::format("{}. {}, block {}", launches_, kernel.name, list / warps)}}}});
      add({{"ph", "M"},
           {"name", "thread_name"},
           {"args", {{"name", fmt::format("from warp {}", list % warps)}}}});
      int open = 0;
      double time = 0;
      const std::span<const uint64_t> own = marks.subspan(list * ir::kMostMarks, ir::kMostMarks);
      for (const uint64_t mark : own.first(std::ranges::find(own, 0) - own.begin())) {
        const uint64_t code = mark & kCodeMask;
        time = offset + microseconds(mark, start);
        open += code % 2 == 0 ? 1 : -1;
        add({{"ph", code % 2 == 0 ? "B" : "E"},
             {"name", kernel.region_names.at(code / 2 - 1)},
             {"ts", time}});
      }
      for (; open > 0; --open) add({{"ph", "E"}, {"ts", time}});
      if (own.back() != 0) add({{"ph", "i"}, {"name", "later regions were not recorded"}, {"ts", time}});
      end_ = std::max(end_, time);
    }
    processes_ += lists / warps;
  }

  nlohmann::json events = nlohmann::json::array();

 private:
  static constexpr uint64_t kCodeMask = (1U << ir::kMarkCodeBits) - 1;

  /// The subtraction is right even where the clock's bits have wrapped.
  static double microseconds(uint64_t mark, uint64_t since) {
    return 1e-3 * static_cast<double>(static_cast<int64_t>((mark & ~kCodeMask) - (since & ~kCodeMask)) >>
                                      ir::kMarkCodeBits);
  }

  int launches_ = 0;
  size_t processes_ = 1;
  double end_ = 0;
};

Observers& observers() {
  thread_local Observers each;
  return each;
}

Tensor make_mark_lists(const ir::Function& lowered, int64_t blocks, const Device& device) {
  constexpr int64_t kMostBlocks = 256;
  Tensor lists = Tensor::empty({std::min(blocks, kMostBlocks), lowered.launch.threads / 32, ir::kMostMarks},
                               u64, device);
  lists.assign_bytes(std::vector<std::byte>(lists.footprint().size()));
  return lists;
}

void add_marks(TimelineRecorder& timeline, const ir::Function& traced, const Tensor& lists) {
  std::vector<uint64_t> marks(lists.footprint().size() / sizeof(uint64_t));
  lists.device().backend().download(std::as_writable_bytes(std::span(marks)), lists.footprint().data());
  timeline.add_launch(traced, marks, lists.shape()[1]);
}

}  // namespace runtime

Timeline::Timeline()
    : recorder_(std::make_unique<runtime::TimelineRecorder>()),
      outer_(std::exchange(runtime::observers().timeline, recorder_.get())) {}

Timeline::~Timeline() { runtime::observers().timeline = outer_; }

void Timeline::save(const std::string& path) const {
  const nlohmann::json trace{{"traceEvents", recorder_->events}, {"displayTimeUnit", "ns"}};
  write_files({{path, trace.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)}});
}

}  // namespace smalt
