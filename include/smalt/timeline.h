#pragma once

// When each warpgroup was in which part of a kernel.

#include <smalt/error.h>

#include <memory>
#include <string>
#include <string_view>

namespace smalt {

namespace runtime {
class TimelineRecorder;
}

namespace detail {
void mark_region(std::string_view name, bool is_start, SourceLocation where);
}

/// Within a kernel, names the code up to the end of this object's scope. It compiles to nothing unless a
/// `Timeline` is recording.
class TimedRegion {
 public:
  explicit TimedRegion(std::string name, SourceLocation where = SourceLocation::current());
  TimedRegion(const TimedRegion&) = delete;
  TimedRegion& operator=(const TimedRegion&) = delete;
  ~TimedRegion() noexcept(false);

 private:
  std::string name_;
  SourceLocation where_;
  int exceptions_;
};

/// Records the regions of the kernels that this thread launches while it lives. Those launches wait for the
/// device.
class Timeline {
 public:
  Timeline();
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  /// Writes a trace that Perfetto opens.
  void save(const std::string& path) const;

 private:
  std::unique_ptr<runtime::TimelineRecorder> recorder_;
  runtime::TimelineRecorder* outer_;
};

}  // namespace smalt
