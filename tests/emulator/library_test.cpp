// What the Python tests beside this cannot reach through the command: the library's own kernels and
// callbacks.

#include <smalt/ops.h>

#include <iostream>
#include <sstream>

#include "emulator/emulator.h"
#include "testing/kernels.h"

namespace smalt {
namespace {

bool mentions(const std::string& line, std::string_view word) { return line.find(word) != std::string::npos; }

/// What stands in a mutant for `line`, or nothing when that is no wait, barrier or fence.
std::optional<std::string> without_ordering(const std::string& line) {
  if (mentions(line, "mbarrier.try_wait")) {
    const size_t result = line.find(" %") + 1;
    return "setp.eq.s32 " + line.substr(result, line.find(',') - result) + ", 0, 0;";
  }
  for (std::string_view word :
       {" bar.", "barrier.", "fence", "wait_group", "commit_group", "tcgen05.wait", "tcgen05.commit"}) {
    if (mentions(line, word) && !mentions(line, "mbarrier.init")) return "";
  }
  return std::nullopt;
}

/// The library's matmul on a problem that gives each block three tiles.
class MutatedMatmul {
 public:
  explicit MutatedMatmul(const ops::MatmulConfig& config, Target target = Target::sm_90a, int steps = 7)
      : config_(config),
        device_(small_card(config.cluster_blocks, target)),
        a_(small_integers({config.tile_m * config.cluster_blocks, steps * config.tile_k}, bf16, 1, device_)),
        b_(small_integers({3 * config.tile_n, steps * config.tile_k}, bf16, 2, device_).transposed()),
        c_(Tensor::empty({a_.shape()[0], b_.shape()[1]}, bf16, device_)) {
    std::istringstream text(fresh_kernel().compile({a_, b_, c_}).ptx());
    for (std::string line; std::getline(text, line);) lines.push_back(line);
  }

  /// Whether the emulator finds a fault once these lines order nothing.
  bool faults_without(const std::vector<size_t>& removed) const {
    std::vector<std::string> mutant = lines;
    for (size_t index : removed) mutant[index] = without_ordering(lines[index]).value_or("");
    const Kernel kernel = fresh_kernel();
    // A device reads the text at the first launch, so until then it can be changed.
    auto& ptx = const_cast<std::string&>(kernel.compile({a_, b_, c_}).ptx());
    ptx.clear();
    for (const std::string& line : mutant) ptx += line + "\n";
    try {
      kernel(a_, b_, c_);
      return false;
    } catch (const Fault& fault) {
      EXPECT_THAT(fault.what(), HasSubstr("at src/ops/"));
      return true;
    }
  }

  bool faults_without_any(std::string_view text) const {
    std::vector<size_t> removed;
    for (size_t index = 0; index < lines.size(); ++index) {
      if (mentions(lines[index], text)) removed.push_back(index);
    }
    return faults_without(removed);
  }

  /// The waits, barriers and fences whose removal goes unreported.
  std::vector<size_t> survivors() const {
    EXPECT_FALSE(faults_without({}));
    std::vector<size_t> found;
    int tried = 0;
    for (size_t index = 0; index < lines.size(); ++index) {
      if (!without_ordering(lines[index])) continue;
      ++tried;
      if (!faults_without({index})) found.push_back(index);
    }
    EXPECT_GT(tried, 20);
    std::cout << tried - found.size() << " of " << tried << " removals were reported\n";
    return found;
  }

  std::vector<std::string> lines;

 private:
  Kernel fresh_kernel() const { return ops::matmul_kernel(config_); }

  ops::MatmulConfig config_;
  Device device_;
  Tensor a_;
  Tensor b_;
  Tensor c_;
};

TEST(Mutation, TheHopperMatmulNeedsEveryWaitBarrierAndFence) {
  EXPECT_THAT(MutatedMatmul({.tile_m = 64, .tile_n = 208, .stages = 2, .cluster_blocks = 1}).survivors(),
              IsEmpty());
}

// The manual's "Cluster of Cooperative Thread Arrays" asks only that a block has not exited while a peer uses
// its shared memory. One waiting warp sees to that, so either role's last wait makes the other's needless.
TEST(Mutation, InAClusterItNeedsOnlyOneRoleToWaitAtTheEnd) {
  const MutatedMatmul matmul({});
  const std::vector<size_t> survivors = matmul.survivors();
  for (size_t index : survivors) {
    EXPECT_THAT(matmul.lines[index], HasSubstr("barrier.cluster.wait")) << "line " << index + 1;
    const size_t next = index + (matmul.lines[index + 1].ends_with(':') ? 2 : 1);  // Past a label.
    EXPECT_THAT(matmul.lines[next], HasSubstr("ret;")) << "line " << index + 1;
  }
  EXPECT_TRUE(survivors.empty() || matmul.faults_without(survivors));
}

/// Removals that may go unreported one at a time, with the manual's rule.
struct Spare {
  std::string_view text;
  int most;
  /// Whether the kernel needs some other line with this text.
  bool has_needed_twin = true;
};

constexpr auto kSpareOnBlackwell = std::to_array<Spare>({
    // "Asynchronous Operations": allocating and freeing are synchronous, so they need no fence. Of the two
    // fences before a product either will do, since its operands in shared memory follow the ordinary model.
    {"tcgen05.fence::before", 1},
    {"tcgen05.fence::after", 4},
    // "Register dependencies, same thread": only a tile's last load needs a wait, which covers the earlier.
    {"tcgen05.wait::ld", 3},
    // `tcgen05.wait` is `.sync`, so the warp has met before one lane releases the accumulator.
    {"bar.warp.sync", 1},
    // A thread's commits are in order, so the wait for the last accumulator covers the loader's last waits.
    {"mbarrier.try_wait", 1},
    // "exit": a barrier does not wait for threads that have exited, and only one role frees tensor memory.
    {"barrier.sync", 2},
    {"barrier.cluster.wait", 2},
    // "Release and Acquire Patterns": the barrier after the allocation releases the mbarriers too.
    {"fence.mbarrier_init", 1, false},
});

TEST(Mutation, TheBlackwellMatmulNeedsAllButWhatTheManualSpares) {
  for (int blocks : {1, 2}) {
    const MutatedMatmul matmul({.cluster_blocks = blocks}, Target::sm_100a);
    std::vector<size_t> unexplained = matmul.survivors();
    for (const Spare& spare : kSpareOnBlackwell) {
      const size_t count =
          std::erase_if(unexplained, [&](size_t index) { return mentions(matmul.lines[index], spare.text); });
      EXPECT_LE(count, spare.most) << spare.text;
      EXPECT_TRUE(count == 0 || !spare.has_needed_twin || matmul.faults_without_any(spare.text))
          << spare.text;
    }
    // Only a product of no depth stores to tensor memory.
    for (size_t index : unexplained)
      EXPECT_THAT(matmul.lines[index], HasSubstr("tcgen05.wait::st")) << "line " << index + 1;
    const MutatedMatmul shallow({.cluster_blocks = blocks}, Target::sm_100a, 0);
    EXPECT_FALSE(shallow.faults_without({}));
    EXPECT_TRUE(unexplained.empty() || shallow.faults_without_any("tcgen05.wait::st"));
  }
}

constexpr std::string_view kSameValue = R"(
.version 8.0
.target sm_80
.address_size 64
.visible .entry bent() { .shared .b32 word; st.shared.b32 [word], 1; })";

TEST(Options, OnlyOtherCompilersMayBendTheManual) {
  const LaunchShape shape{.grid = {5, 1, 1}, .block = {64, 1, 1}};
  std::vector<std::string> warnings;
  const EmulatorOptions options{.on_warning = [&](const std::string& text) { warnings.push_back(text); }};
  emulator::Program(kSameValue, "bent", "theirs.ptx").run(shape, {}, {}, options);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("theirs.ptx:5: warning: race")));

  const emulator::Program ours("// Generated by Smalt" + std::string(kSameValue), "bent", "ours.ptx");
  EXPECT_THROW(ours.run(shape, {}, {}, options), Fault);
}

TEST(Options, AnExceptionFromTheProgressCallbackStopsTheLaunch) {
  struct Interrupted {};
  std::vector<double> fractions;
  const EmulatorOptions options{.on_progress = [&](double fraction) {
    fractions.push_back(fraction);
    if (fraction < 1) throw Interrupted();
  }};
  const LaunchShape huge{.grid = {1 << 24, 1, 1}, .block = {1024, 1, 1}};
  EXPECT_THROW(emulator::Program(kSameValue, "bent", "long.ptx").run(huge, {}, {}, options), Interrupted);
  EXPECT_EQ(fractions.back(), 1);
}

}  // namespace
}  // namespace smalt
