// Choosing a product's configuration, by a cost model or by timing.

#include <algorithm>

#include <fmt/ranges.h>

#include "ops/product.h"

namespace smalt::ops {
namespace {

// In cycles of one multiprocessor. The tensor cores' and the memory's rates follow from an H100's published
// peaks; the rest are estimates.
constexpr double kMultiplyAddBytesPerCycle = 4096;
constexpr double kLoadBytesPerCycle = 48;
constexpr double kMemoryBytesPerCycle = 14;
constexpr double kStoredElementsPerCycle = 32;
constexpr double kStepCycles = 40;  ///< For its barriers.
constexpr double kSecondKernelCycles = 3000;
constexpr double kShareNotHidden = 0.15;  ///< Of the shorter of two things that overlap.

double overlapped(double first, double second) {
  return std::max(first, second) + kShareNotHidden * std::min(first, second);
}

int64_t tile_count(const MatmulSizes& sizes, const MatmulConfig& config) {
  const int64_t rows = round_up(parts(sizes.m, config.tile_m), config.cluster_blocks);
  return sizes.batch * rows * parts(sizes.n, config.tile_n) * config.splits;
}

double cycles(const MatmulSizes& sizes, const MatmulConfig& config, int sm_count) {
  const double m = config.tile_m, n = config.tile_n, k = config.tile_k;
  const double a_size = byte_size(sizes.dtype),
               b_size = sizes.weight_bits != 0 ? sizes.weight_bits / 8.0 : a_size;
  // The tensor cores take as long over a few columns as over 32, and `f32` takes three products.
  const double multiplying =
      std::max(m, 32.0) * n * k * a_size * (sizes.dtype == f32 ? 3 : 1) / kMultiplyAddBytesPerCycle;
  const double unpacking = n * k * sizes.weight_bits / 256;
  const double loading = (m * a_size + n * b_size / config.cluster_blocks) * k / kLoadBytesPerCycle;
  const auto steps = static_cast<double>(parts(parts(sizes.k, config.tile_k), config.splits));
  const auto waves = static_cast<double>(
      parts(tile_count(sizes, config), int64_t{sm_count} / config.cluster_blocks * config.cluster_blocks));
  const double blocks = waves * (steps * overlapped(multiplying + unpacking + kStepCycles, loading) +
                                 m * n / kStoredElementsPerCycle);

  const auto rows = static_cast<double>(sizes.batch * sizes.m), columns = static_cast<double>(sizes.n);
  const double inputs =
      (rows * a_size + static_cast<double>(sizes.batch) * columns * b_size) * static_cast<double>(sizes.k);
  const double adding =
      kSecondKernelCycles + 4 * rows * columns * config.splits / (kLoadBytesPerCycle / 2 * sm_count);
  return overlapped(blocks, inputs / (kMemoryBytesPerCycle * sm_count)) + (config.splits > 1 ? adding : 0);
}

/// Calls `visit` on each configuration that fits the target and might be the fastest.
template <typename Visit>
void for_each_config(const MatmulSizes& sizes, Target target, int sm_count, bool works_alone, Visit visit) {
  constexpr int kLeastSteps = 4;
  const bool is_quantized = sizes.weight_bits != 0;
  const int depth = is_quantized ? 128 : 128 / byte_size(sizes.dtype);
  const bool needs_registers = is_quantized || sums_in_parts(sizes.dtype, target);
  const int most_area = sizes.dtype == f32
                            ? 64 * 64
                            : (is_large_card(target) ? 128 * 256 : 128 * 128) / (needs_registers ? 2 : 1);
  for (const auto& [m, n] : {std::pair{128, 256},
                             {128, 192},
                             {128, 128},
                             {64, 128},
                             {64, 64},
                             {32, 128},
                             {32, 64},
                             {16, 128},
                             {16, 64}}) {
    const bool is_swapped = is_quantized || m < 64;
    if (m * n > most_area || (sizes.dtype == f32 && n > 64) || (m < 64 && sizes.m > m)) continue;
    // Blocks pair up along M, and an odd count there leaves one of a pair idle.
    const bool may_pair =
        is_large_card(target) && sm_count > 1 && m == 128 && sizes.m > m && !is_swapped && !works_alone;
    for (int blocks = may_pair ? 2 : 1; blocks > 0; --blocks) {
      for (const int splits : {1, 2, 3, 4, 6, 8, 12, 16, 32}) {
        const MatmulConfig config{m, n, depth, 0, blocks, splits, is_swapped};
        if (splits > 1 && (works_alone || tile_count(sizes, config) > 2 * sm_count ||
                           sizes.k < kLeastSteps * splits * depth))
          break;
        visit(config);
      }
    }
  }
}

}  // namespace

std::string to_string(const MatmulConfig& config) {
  const auto unless = [](int usual, std::string_view name, int value) {
    return value == usual ? "" : fmt::format(" {}={}", name, value);
  };
  return fmt::format("{}x{}x{}{}{}{}{}", config.tile_m, config.tile_n, config.tile_k,
                     unless(0, "stages", config.stages), unless(1, "cluster", config.cluster_blocks),
                     unless(1, "splits", config.splits), config.is_swapped ? " swapped" : "");
}

std::vector<MatmulConfig> rank_matmul_configs(const MatmulSizes& sizes, Target target, int sm_count) {
  std::vector<MatmulConfig> configs;
  for_each_config(sizes, target, sm_count, false, [&](const MatmulConfig& each) { configs.push_back(each); });
  std::ranges::stable_sort(configs, {},
                           [&](const MatmulConfig& each) { return cycles(sizes, each, sm_count); });
  return configs;
}

MatmulConfig likeliest_config(const MatmulSizes& sizes, const Device& device, bool works_alone) {
  constexpr size_t kMostRemembered = 4096;
  const int sm_count = device.sm_count();
  const Target target = device.target().value_or(Target::sm_90a);
  // The model takes longer than the rest of a call.
  thread_local std::map<std::tuple<MatmulSizes, Target, int, bool>, MatmulConfig> remembered;
  if (remembered.size() == kMostRemembered) remembered.clear();
  const auto [known, is_new] = remembered.try_emplace({sizes, target, sm_count, works_alone});
  MatmulConfig& best = known->second;
  if (!is_new) return best;
  std::optional<double> least;
  for_each_config(sizes, target, sm_count, works_alone, [&](const MatmulConfig& each) {
    if (const double cost = cycles(sizes, each, sm_count); !least || cost < *least)
      std::tie(least, best) = std::pair(cost, each);
  });
  return best;
}

MatmulConfig config_for(const MatmulOptions& options, const MatmulSizes& sizes,
                        std::initializer_list<std::reference_wrapper<const Tensor>> factors,
                        Tensor (*run)(std::span<const Tensor> tensors, const MatmulOptions& options)) {
  constexpr size_t kMostTimed = 12;
  const Device& device = factors.begin()->get().device();
  if (options.config) return *options.config;
  if (!options.tune || device.is_dry() || sizes.batch * sizes.m * sizes.n == 0)
    return likeliest_config(sizes, device);

  static std::mutex mutex;
  static std::map<std::pair<std::string, Shape>, MatmulConfig> winners;
  Shape facts;
  for (const Tensor& factor : factors) {
    facts.insert(facts.end(), {static_cast<int64_t>(factor.dtype()), factor.rank()});
    for (const Shape& part : {factor.shape(), factor.strides()})
      facts.insert(facts.end(), part.begin(), part.end());
  }
  const std::lock_guard lock(mutex);  // Two tunings at once would spoil each other's times.
  if (const auto known = winners.find({device.description(), facts}); known != winners.end())
    return known->second;

  std::vector<MatmulConfig> configs =
      rank_matmul_configs(sizes, target_of(*factors.begin()), device.sm_count());
  configs.resize(std::min(configs.size(), kMostTimed));
  std::vector<Candidate> candidates;
  candidates.reserve(configs.size());
  for (const MatmulConfig& config : configs) {
    candidates.push_back({to_string(config), [=](std::span<const Tensor> given) {
                            run(given, {.out = given.back(), .config = config});
                          }});
  }
  std::vector<Tensor> tensors(factors.begin(), factors.end());
  tensors.push_back(run(tensors, {.stream = options.stream}));
  return winners[{device.description(), facts}] = configs[tune(candidates, tensors).winner];
}

}  // namespace smalt::ops
