#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <thread>

#include "emulator/checks/reports.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

/// Hands clusters to host threads. A cluster runs to its end unless it waits for another, so most launches
/// hold only one a thread. When one does wait, more start, up to what the card holds at once.
class Grid {
 public:
  Grid(Launch& launch, uint32_t resident_limit) : launch_(launch), resident_limit_(resident_limit) {
    launch.cancel_cluster = [this]() -> std::optional<uint32_t> {
      const std::lock_guard lock(mutex_);
      if (next_ == launch_.cluster_count) return std::nullopt;
      launch_.note_finished(next_, false);
      return next_++;
    };
  }

  void work() {
    std::unique_lock lock(mutex_);
    try {
      while (Cluster* cluster = take(lock)) run(*cluster, lock);
    } catch (...) {
      // A `Cancelled` always comes after the failure that caused it.
      if (!lock) lock.lock();
      if (!failure_) failure_ = std::current_exception();
      launch_.cancel();
    }
    changed_.notify_all();
  }

  void finish() {
    launch_.report_warnings(failure_ || launch_.has_postponed_fault());
    try {
      if (failure_) std::rethrow_exception(failure_);
    } catch (const Fault& fault) {
      // Any other fault may be a consequence of the undefined value.
      if (!launch_.has_postponed_fault() || fault.kind() == FaultKind::race ||
          fault.kind() == FaultKind::unordered)
        throw;
    }
    if (launch_.has_postponed_fault()) throw Fault(launch_.postponed_fault());
    if (!launch_.options.on_profile) return;
    Profiler total(launch_.code);
    for (const auto& cluster : clusters_) total.add(*cluster->profiler);
    launch_.options.on_profile(total.lines());
  }

 private:
  struct Parked {
    Cluster* cluster;
    bool is_stuck;
    /// `epoch_` when it last began to run.
    uint64_t epoch;
  };

  Cluster* start_next(std::unique_lock<std::mutex>& lock) {
    const uint32_t index = next_++;
    ++running_;
    std::unique_ptr<Cluster> fresh;
    Cluster* cluster = spare_.empty() ? nullptr : spare_.back();
    if (cluster != nullptr) spare_.pop_back();
    lock.unlock();
    if (cluster == nullptr) cluster = (fresh = std::make_unique<Cluster>(launch_)).get();
    cluster->start(index);
    lock.lock();
    if (fresh != nullptr) clusters_.push_back(std::move(fresh));
    return cluster;
  }

  /// The next cluster worth running, or null when the grid is done.
  Cluster* take(std::unique_lock<std::mutex>& lock) {
    while (!failure_) {
      if (next_ < launch_.cluster_count && running_ + parked_.size() < resident_limit_)
        return start_next(lock);
      const auto ready = std::find_if(parked_.begin(), parked_.end(), [&](const Parked& parked) {
        return parked.epoch != epoch_ || (running_ == 0 && !parked.is_stuck);
      });
      if (ready != parked_.end()) {
        Cluster* cluster = ready->cluster;
        parked_.erase(ready);
        ++running_;
        return cluster;
      }
      if (running_ == 0 && !parked_.empty()) throw deadlock();
      if (running_ == 0) return nullptr;
      changed_.wait(lock);
    }
    return nullptr;
  }

  void run(Cluster& cluster, std::unique_lock<std::mutex>& lock) {
    uint64_t epoch = epoch_;
    const uint64_t changes = cluster.changes;
    lock.unlock();
    launch_.keep_going();
    const Cluster::Outcome outcome = cluster.run();
    lock.lock();
    --running_;
    if (outcome == Cluster::Outcome::finished || cluster.changes != changes) {
      if (epoch == epoch_++) epoch = epoch_;
    }
    if (outcome == Cluster::Outcome::finished) {
      launch_.note_finished(cluster.index, cluster.has_released);
      spare_.push_back(&cluster);
    } else {
      parked_.push_back({&cluster, outcome == Cluster::Outcome::stuck, epoch});
    }
    changed_.notify_all();
  }

  Fault deadlock() const {
    const auto first = std::min_element(parked_.begin(), parked_.end(), [](const Parked& a, const Parked& b) {
      return a.cluster->index < b.cluster->index;
    });
    const uint64_t size = volume(launch_.shape.cluster);
    std::string remark = fmt::format("all {} resident blocks spin on memory that none of them will change",
                                     parked_.size() * size);
    if (next_ < launch_.cluster_count) {
      remark += fmt::format(", and the other {} cannot become resident on {} SMs until one exits",
                            (launch_.cluster_count - next_) * size, launch_.options.sm_count);
    }
    return deadlock_fault(*first->cluster, remark);
  }

  Launch& launch_;
  const uint32_t resident_limit_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::unique_ptr<Cluster>> clusters_;
  std::vector<Cluster*> spare_;
  std::deque<Parked> parked_;
  uint32_t next_ = 0;
  uint32_t running_ = 0;
  /// Grows whenever a cluster may have changed what another waits for.
  uint64_t epoch_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

void run_grid(Launch& launch, uint32_t resident_clusters) {
  const uint32_t wanted =
      launch.options.threads > 0 ? launch.options.threads : std::thread::hardware_concurrency();
  Grid grid(launch, resident_clusters);
  {
    std::vector<std::jthread> helpers;
    for (uint32_t count = 1; count < std::min({wanted, resident_clusters, launch.cluster_count}); ++count) {
      helpers.emplace_back([&] { grid.work(); });
    }
    grid.work();
  }
  launch.end_progress();
  grid.finish();
}

}  // namespace smalt::emulator
