#pragma once

#include <span>
#include <vector>

#include "codegen/writer.h"
#include "ir/view.h"

namespace smalt::codegen {

/// Where one element is held. One of fewer than 32 bits is in a slot of a 32-bit register, usually beside its
/// neighbours; nothing may be assumed of the other slots.
struct Element {
  Term term;
  int slot = 0;

  bool operator==(const Element&) const = default;
};

/// A thread's part of a value, in the order of its layout's registers. A scalar has one element.
using Elements = std::vector<Element>;

Term::Kind register_kind(DType dtype);
/// How many elements one register holds.
int slots_of(DType dtype);
/// As instructions spell it, such as "s8".
std::string ptx_type(DType dtype);

/// What the instruction families share: the output, and the registers behind each IR value.
class Emitter {
 public:
  explicit Emitter(const ir::Function& function)
      : function(function),
        warps{0, function.launch.threads / kWarpSize},
        elements_(function.values.size()) {}

  const ir::Function& function;
  Writer out;
  Term shared_start;
  Term tensor_start;
  // Of the role being emitted.
  ir::Warps warps;
  int role_barrier = 1;
  Term thread_index;
  Term warp_index;
  bool is_in_one_thread = false;
  int unassigned_warps = warps.count;  ///< Those that no role has taken yet.
  int exit_label = 0;                  ///< Of the innermost `repeat`.

  const Elements& elements(ir::ValueId value);
  /// Of a tile, or the one element of a scalar.
  Element element(ir::ValueId value, size_t index) {
    return elements(value)[function[value].type.is_scalar() ? 0 : index];
  }
  Term scalar(ir::ValueId value) { return elements(value).front().term; }
  void define(ir::ValueId value, Elements elements) { elements_[value] = std::move(elements); }
  void define(ir::ValueId value, Term scalar) { elements_[value] = {{scalar}}; }

  const ir::View& view(ir::ValueId value) const { return views_.at(value); }
  void define_view(const ir::Operation& view) {
    views_.emplace(view.result, ir::View::unpack(function, view));
  }

  /// Fresh registers for `count` elements, back to back.
  Elements allocate(DType dtype, int count);
  int element_count(ir::ValueId value) const;

  /// The registers that hold `elements` back to back, as memory does, repacking narrow ones if need be.
  std::vector<Term> words(DType dtype, std::span<const Element> elements);
  /// An element in a register's low bits, with anything above it.
  Term low_bits(DType dtype, const Element& element);
  /// `shfl.sync` of a register of 32 or 64 bits over the whole warp. `mode` is "idx" or "bfly".
  Term shuffle(std::string_view mode, Term value, Term lane);

  /// The position that the thread's number stands for.
  std::vector<Term> thread_position(const Digits& threads, size_t rank);
  std::vector<Term> thread_position(const Layout& layout) {
    return thread_position(layout.threads(), layout.shape().size());
  }
  /// The value of the digit of the thread's number that has this weight.
  Term thread_digit(int weight, int extent);
  /// True in one of each set of threads that hold the same elements of `value`.
  Term is_first_copy(ir::ValueId value);
  void sync_role() { out.emit("bar.sync {}, {}", role_barrier, warps.count * kWarpSize); }

  /// The qualifier and the last operand that give an access this hint. Both are empty for none.
  std::pair<std::string_view, std::string> cache_hint(Cache cache);

  /// Loads a kernel parameter, declaring it on first use. For a tensor map this is its generic address.
  Term parameter(const ir::Parameter& parameter);
  const std::vector<ir::Parameter>& parameters() const { return parameters_; }
  /// Its size in bytes.
  int size_of(const ir::Parameter& parameter) const;

 private:
  Term pack(DType dtype, std::span<const Element> elements);

  std::vector<Elements> elements_;
  std::unordered_map<ir::ValueId, ir::View> views_;
  std::vector<ir::Parameter> parameters_;
};

void emit_region(Emitter& emitter, const ir::Region& region);

/// One elementwise instruction on values of 32 or 64 bits.
Term emit_binary(Emitter& emitter, ir::Op op, DType dtype, Term left, Term right);

// The instruction families, a file each. Each returns whether the operation was one of its own.
bool emit_arithmetic(Emitter& emitter, const ir::Operation& operation);
bool emit_cast(Emitter& emitter, const ir::Operation& operation);
bool emit_shape(Emitter& emitter, const ir::Operation& operation);
bool emit_conversion(Emitter& emitter, const ir::Operation& operation);
bool emit_reduction(Emitter& emitter, const ir::Operation& operation);
bool emit_control(Emitter& emitter, const ir::Operation& operation);
bool emit_view_access(Emitter& emitter, const ir::Operation& operation);
bool emit_element_access(Emitter& emitter, const ir::Operation& operation);
bool emit_synchronization(Emitter& emitter, const ir::Operation& operation);
bool emit_tma(Emitter& emitter, const ir::Operation& operation);
bool emit_product(Emitter& emitter, const ir::Operation& operation);
bool emit_tcgen05(Emitter& emitter, const ir::Operation& operation);
bool emit_escape_hatch(Emitter& emitter, const ir::Operation& operation);

}  // namespace smalt::codegen
