#include <fmt/ranges.h>
#include <smalt/assembler.h>
#include <smalt/hardware.h>
#include <smalt/tuner.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <thread>

#include "runtime/backend.h"
#include "runtime/disk_cache.h"
#include "runtime/observers.h"
#include "runtime/tensor_facts.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using Run = std::function<void(std::span<const Tensor>)>;
struct Output {
  std::vector<float> values;
  std::vector<std::byte> exact;  ///< In their place, where a float could hide a difference that counts.
};
using Results = std::vector<Output>;

/// A tensor with the shape, strides and alignment of another.
struct Twin {
  Twin(const Tensor& model, const Device& device)
      : memory(Tensor::empty({std::ssize(model.footprint()) + kAlignment}, u8, device)),
        tensor(placed(model)) {}

  Tensor memory;
  Tensor tensor;

 private:
  static constexpr int64_t kAlignment = 256;

  Tensor placed(const Tensor& model) const {
    const std::byte* lowest = model.footprint().data();
    const auto offset =
        reinterpret_cast<uintptr_t>(lowest) % kAlignment + (static_cast<std::byte*>(model.data()) - lowest);
    return Tensor::view(memory.footprint().data() + offset, model.shape(), model.dtype(), memory.device(),
                        model.strides());
  }
};

void in_parallel(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> threads(
      std::min<size_t>(count, std::max(std::thread::hardware_concurrency(), 1U)));
  for (std::future<void>& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      for (size_t index = next++; index < count; index = next++) work(index);
    });
  }
  for (std::future<void>& thread : threads) thread.get();
}

/// What ptxas says on the emulator, if there is one, and what the driver says on a GPU.
std::string assembler_report(const CompiledKernel& kernel, const Device& device) {
  if (!device.is_emulator()) return kernel.jit_log(device);
  try {
    return assemble(kernel.ptx(), kernel.target()).report;
  } catch (const Error&) {
    return {};
  }
}

double default_tolerance(DType dtype) {
  return !is_float(dtype)        ? 0
         : byte_size(dtype) == 1 ? 0.25
         : dtype == bf16         ? 0x1p-6
         : dtype == f16          ? 0x1p-9
                                 : 0x1p-11;
}

class Tuner {
 public:
  Tuner(const std::vector<Candidate>& candidates, const std::vector<Tensor>& tensors,
        const TuneOptions& options)
      : candidates_(candidates),
        tensors_(tensors),
        options_(options),
        device_(tensors[0].device()),
        trials_(candidates.size()),
        kernels_(candidates.size()),
        uses_(tensors.size()) {}

  /// Traces each candidate on tensors that hold nothing. Returns all that the winner depends on.
  std::string compile() {
    const Device dry = Device::dry(device_.target().value_or(Target::sm_90a), device_.sm_count());
    std::vector<Tensor> stand_ins;
    std::string key = fmt::format("tuning on {}, {}, {}\n", device_.description(),
                                  options_.tolerance.value_or(-1), bool{options_.reference});
    for (const Tensor& tensor : tensors_) {
      stand_ins.push_back(Twin(tensor, dry).tensor);
      key += fmt::format("{} {}\n", to_string(tensor), tensor.strides());
    }
    if (options_.reference) key += ptx_of(trace(options_.reference, stand_ins));
    in_parallel(candidates_.size(), [&](size_t index) {
      trials_[index].name = candidates_[index].name;
      attempt(index, [&] { kernels_[index] = trace(candidates_[index].run, stand_ins); });
    });
    for (size_t index = 0; index < candidates_.size(); ++index)
      key += candidates_[index].name + ptx_of(kernels_[index]);
    return key;
  }

  std::vector<Trial> try_all() {
    device_.synchronize();
    in_parallel(candidates_.size(), [&](size_t index) {
      attempt(index, [&] {
        for (const CompiledKernel& kernel : kernels_[index]) {
          const std::vector<std::string> blemishes = blemishes_in(assembler_report(kernel, device_));
          if (!blemishes.empty())
            trials_[index].why_dropped = "it does not assemble cleanly: " + blemishes[0];
        }
      });
    });
    make_copies();
    check_results();
    for (size_t index = 0; index < trials_.size(); ++index) {
      const Trial& trial = trials_[index];
      attempt(index, [&] { trials_[index].seconds = time(candidates_[index].run); });
      if (options_.on_trial) {
        options_.on_trial(trial, index + 1, trials_.size());
        continue;
      }
      fmt::print(stderr, "tuning {} of {}, {}: {}\n", index + 1, trials_.size(), trial.name,
                 trial.seconds ? fmt::format("{:.4g} ms", *trial.seconds * 1e3) : trial.why_dropped);
    }
    return trials_;
  }

 private:
  struct Use {
    std::atomic<bool> is_read;
    std::atomic<bool> is_stored;
    std::vector<std::byte> at_start;
  };

  static std::string ptx_of(const std::vector<CompiledKernel>& kernels) {
    std::string text = "\n";
    for (const CompiledKernel& kernel : kernels) text += kernel.ptx();
    return text;
  }

  /// Skips a candidate that has been dropped, and drops one that fails.
  void attempt(size_t index, const std::function<void()>& step) {
    try {
      if (trials_[index].why_dropped.empty()) step();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kernel_fault && !device_.is_emulator()) throw;  // The context is lost.
      trials_[index].why_dropped = fmt::format("{}: {}", name_of(error.code()), error.message());
    }
  }

  std::vector<CompiledKernel> trace(const Run& run, const std::vector<Tensor>& stand_ins) {
    std::vector<CompiledKernel> kernels;
    const auto note = [&](const CompiledKernel& kernel, const ir::Function& traced,
                          const std::vector<Argument>& arguments) {
      kernels.push_back(kernel);
      for (size_t argument = 0; argument < arguments.size(); ++argument) {
        const auto* given = std::get_if<const Tensor*>(&arguments[argument].content());
        if (given != nullptr && !(*given)->device().is_dry()) {
          fail(ErrorCode::invalid_argument, {},
               "a candidate launched on a tensor that the tuner did not give it",
               "pass all its tensors to tune()");
        }
        for (size_t index = 0; given != nullptr && index < stand_ins.size(); ++index) {
          const ir::TensorUse& use = traced.launch.uses[argument];
          if (!runtime::may_overlap(**given, stand_ins[index])) continue;
          if (use.is_loaded || use.is_updated || use.is_fetched) uses_[index].is_read = true;
          if (use.is_stored) uses_[index].is_stored = true;
        }
      }
    };
    const runtime::Setting noting(runtime::observers().on_launch, note);
    run(stand_ins);
    return kernels;
  }

  /// A tensor that is only stored to starts as NaN, so that what it held cannot hide a missing store.
  void make_copies() {
    for (size_t index = 0; index < tensors_.size(); ++index) {
      const Tensor& given = tensors_[index];
      Use& use = uses_[index];
      if (given.footprint().empty()) use.is_stored = true;  // It overlaps nothing, so its use is unknown.
      arguments_.push_back(use.is_stored ? copies_.emplace_back(given, device_).tensor : given.read_only());
      if (use.is_stored) use.at_start.assign(given.footprint().size(), std::byte{0xff});
      if (use.is_read) device_.backend().download(use.at_start, given.footprint().data());
    }
  }

  Results results_of(const Run& run) const {
    for (size_t index = 0; index < arguments_.size(); ++index)
      device_.backend().upload(arguments_[index].footprint().data(), uses_[index].at_start);
    run(arguments_);
    Results results;
    for (const Twin& copy : copies_) {
      Output& output = results.emplace_back();
      if (is_float(copy.tensor.dtype()) || options_.tolerance > 0) {
        output.values = copy.tensor.to_vector();
      } else {
        output.exact.resize(copy.tensor.footprint().size());
        device_.backend().download(output.exact, copy.tensor.footprint().data());
      }
    }
    return results;
  }

  bool agree(const Results& wanted, const Results& got) const {
    for (size_t index = 0; index < wanted.size(); ++index) {
      float largest = 0;
      for (const float value : wanted[index].values)
        largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
      const double bound =
          largest * options_.tolerance.value_or(default_tolerance(copies_[index].tensor.dtype()));
      const auto is_close = [&](float a, float b) {
        return a == b || std::abs(a - b) <= bound || (std::isnan(a) && std::isnan(b));
      };
      if (!std::ranges::equal(wanted[index].values, got[index].values, is_close) ||
          wanted[index].exact != got[index].exact)
        return false;
    }
    return true;
  }

  void check_results() {
    std::vector<Results> answers;
    std::vector<int> votes;
    if (options_.reference) answers.push_back(results_of(options_.reference));
    std::vector<ptrdiff_t> answer_of(candidates_.size());
    for (size_t index = 0; index < candidates_.size(); ++index) {
      attempt(index, [&] {
        Results got = results_of(candidates_[index].run);
        answer_of[index] =
            std::ranges::find_if(answers, [&](const Results& each) { return agree(each, got); }) -
            answers.begin();
        if (answer_of[index] == std::ssize(answers)) answers.push_back(std::move(got));
        votes.resize(answers.size());
        ++votes[answer_of[index]];
      });
    }
    const ptrdiff_t right = options_.reference ? 0 : std::ranges::max_element(votes) - votes.begin();
    for (size_t index = 0; index < candidates_.size(); ++index) {
      attempt(index, [&] {
        if (answer_of[index] == right) return;
        trials_[index].why_dropped = options_.reference ? "its results differ from the reference's"
                                                        : "its results differ from most others'";
      });
    }
  }

  /// On a GPU a large store before each call empties the L2 cache, and lets the host get ahead.
  double time(const Run& run) const {
    constexpr int kCalls = 9;
    constexpr int64_t kWordsForEachSm = 1 << 18;
    if (device_.is_emulator()) return device_.time_each(1, [&](int /*call*/) { run(arguments_); })[0];
    static const Kernel clear([](Ref words) {
      for (auto [i] : tiles(words, {4096})) store(words.tile({i}, {4096}), 0);
    });
    const Tensor words = Tensor::scratch({kWordsForEachSm * device_.sm_count()}, i32, device_, nullptr);
    const std::vector<double> all =
        device_.time_each(2 * kCalls, [&](int call) { call % 2 == 0 ? clear(words) : run(arguments_); });
    std::vector<double> seconds(kCalls);
    for (int call = 0; call < kCalls; ++call) seconds[call] = all[2 * call + 1];
    std::ranges::sort(seconds);
    return seconds[kCalls / 2];
  }

  const std::vector<Candidate>& candidates_;
  const std::vector<Tensor>& tensors_;
  const TuneOptions& options_;
  Device device_;
  std::vector<Trial> trials_;
  std::vector<std::vector<CompiledKernel>> kernels_;
  std::vector<Use> uses_;
  std::vector<Twin> copies_;
  std::vector<Tensor> arguments_;
};

}  // namespace

Tuning tune(const std::vector<Candidate>& candidates, const std::vector<Tensor>& tensors,
            const TuneOptions& options, SourceLocation where) {
  if (candidates.empty() || tensors.empty())
    fail(ErrorCode::invalid_argument, where, "there is nothing to tune",
         "pass at least one candidate and one tensor");
  const runtime::Setting unobserved(runtime::observers(), {});
  Tuner tuner(candidates, tensors, options);
  Tuning tuning;
  tuning.winner = std::stoul(runtime::cached_on_disk(tuner.compile(), [&] {
    tuning.trials = tuner.try_all();
    const auto best = std::ranges::min_element(
        tuning.trials, {}, [](const Trial& each) { return each.seconds.value_or(INFINITY); });
    if (!best->seconds) {
      fail(ErrorCode::invalid_argument, where,
           fmt::format("all {} candidates were dropped; {}: {}", candidates.size(), best->name,
                       best->why_dropped),
           "mend that one, or add others");
    }
    return std::to_string(best - tuning.trials.begin());
  }));
  return tuning;
}

}  // namespace smalt
