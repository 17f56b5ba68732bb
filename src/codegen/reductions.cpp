// Reductions and scans over a thread's registers and a warp's lanes. The passes combine the warps.

#include <algorithm>
#include <map>

#include "codegen/emitter.h"
#include "layout/algebra.h"

namespace smalt::codegen {
namespace {

using ir::Op;

class Folding {
 public:
  Folding(Emitter& emitter, const ir::Operation& operation)
      : emitter_(emitter),
        fold_(operation.as<ir::Fold>()),
        dtype_(emitter.function[operation.result].type.dtype),
        layout_(*emitter.function[operation.operands[0]].layout),
        lanes_(layout::lanes_and_warps(layout_).first),
        elements_(emitter.elements(operation.operands[0])) {
    for (int index = 0; index < layout_.register_count(); ++index) {
      Shape position = layout_.register_position(index);
      const int64_t along = std::exchange(position[fold_.axis], 0);
      lines_[position][along] = index;
    }
  }

  Elements reduce(const Layout& result) {
    Elements totals(result.register_count());
    for (const auto& [position, line] : lines_) {
      // A few chains side by side hide the latency of each step.
      std::vector<Term> chains;
      size_t count = 0;
      for (const auto& [along, index] : line) {
        if (count < kChains) chains.push_back(elements_[index].term);
        if (count >= kChains)
          chains[count % kChains] = combine(chains[count % kChains], elements_[index].term);
        ++count;
      }
      for (; chains.size() > 1; chains.pop_back())
        chains[(chains.size() - 2) / 2] = combine(chains[(chains.size() - 2) / 2], chains.back());
      totals[result.register_at(position)] = {chains[0]};
    }
    for (int bit = 0; bit < std::ssize(lanes_); ++bit) {
      if (lanes_[bit].axis != fold_.axis) continue;
      for (Element& total : totals)
        total = {combine(total.term, emitter_.shuffle("bfly", total.term, Term::of(1 << bit)))};
    }
    return totals;
  }

  /// Runs of elements merge digit by digit, from the smallest stride, and the later one takes in the
  /// earlier's total.
  Elements scan() {
    std::map<int, std::pair<int, int>> digits;  // By stride: the extent, and the lane's bit or -1.
    for (const Digit& digit : layout_.registers()) {
      if (digit.axis == fold_.axis) digits[digit.stride] = {digit.extent, -1};
    }
    for (int bit = 0; bit < std::ssize(lanes_); ++bit) {
      if (lanes_[bit].axis == fold_.axis) digits[lanes_[bit].stride] = {2, bit};
    }
    for (const auto& [position, line] : lines_) {
      std::vector<Run> runs;
      for (const auto& [along, index] : line) runs.push_back({elements_[index].term, {index}});
      for (const auto& [stride, digit] : digits)
        runs = digit.second < 0 ? merge_registers(runs, digit.first)
                                : merge_lanes(std::move(runs), digit.second);
    }
    return elements_;
  }

 private:
  static constexpr size_t kChains = 4;

  struct Run {
    Term total;
    std::vector<int> registers;
  };

  Term combine(Term left, Term right) { return emit_binary(emitter_, fold_.combine, dtype_, left, right); }

  std::vector<Run> merge_registers(const std::vector<Run>& runs, int count) {
    std::vector<Run> merged;
    for (size_t place = 0; place < runs.size(); ++place) {
      if (place % count == 0) {
        merged.push_back(runs[place]);
        continue;
      }
      Run& earlier = merged.back();
      for (int index : runs[place].registers) {
        elements_[index] = {combine(earlier.total, elements_[index].term)};
        earlier.registers.push_back(index);
      }
      earlier.total = combine(earlier.total, runs[place].total);
    }
    return merged;
  }

  std::vector<Run> merge_lanes(std::vector<Run> runs, int bit) {
    Writer& out = emitter_.out;
    const Term is_later =
        out.compute(Term::Kind::predicate, "setp.ne.s32", {emitter_.thread_digit(1 << bit, 2), Term::of(0)});
    for (Run& run : runs) {
      const Term other = emitter_.shuffle("bfly", run.total, Term::of(1 << bit));
      for (int index : run.registers) {
        const Term own = elements_[index].term;
        elements_[index] = {out.compute(register_kind(dtype_), "selp." + ptx_type(dtype_),
                                        {combine(other, own), own, is_later})};
      }
      run.total = combine(run.total, other);
    }
    return runs;
  }

  Emitter& emitter_;
  ir::Fold fold_;
  DType dtype_;
  const Layout& layout_;
  Digits lanes_;
  Elements elements_;
  std::map<Shape, std::map<int64_t, int>> lines_;  // The registers of each line, by their position along it.
};

}  // namespace

bool emit_reduction(Emitter& emitter, const ir::Operation& operation) {
  if (operation.op != Op::reduce && operation.op != Op::scan) return false;
  Folding folding(emitter, operation);
  emitter.define(operation.result, operation.op == Op::scan
                                       ? folding.scan()
                                       : folding.reduce(*emitter.function[operation.result].layout));
  return true;
}

}  // namespace smalt::codegen
