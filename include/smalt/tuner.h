#pragma once

// Choosing among ways to do one job, by trying them.

#include <smalt/kernel.h>

#include <optional>

namespace smalt {

struct Candidate {
  std::string name;
  /// Launches kernels on these tensors, in the default stream. Several threads may be calling candidates.
  std::function<void(std::span<const Tensor>)> run;
};

struct Trial {
  std::string name;
  std::optional<double> seconds;  ///< Empty if it was dropped.
  std::string why_dropped;
};

struct TuneOptions {
  /// Computes the right results, with kernels. Without it, the right ones are those that most candidates
  /// give.
  std::function<void(std::span<const Tensor>)> reference;
  /// The largest difference, over a result's largest magnitude. By default it suits each result's dtype.
  std::optional<double> tolerance;
  /// Called as each candidate is settled. By default, a line goes to standard error.
  std::function<void(const Trial& trial, size_t settled, size_t total)> on_trial;
};

struct Tuning {
  size_t winner = 0;
  std::vector<Trial> trials;  ///< One for each candidate, or none if the winner was remembered.
};

/// Compiles the candidates in parallel, drops those that do not compile, spill or give wrong results, and
/// times the rest. They store only to copies of `tensors`. The disk cache keeps the winner for this card,
/// these kernels and these shapes.
Tuning tune(const std::vector<Candidate>& candidates, const std::vector<Tensor>& tensors,
            const TuneOptions& options = {}, SourceLocation where = SourceLocation::current());

}  // namespace smalt
