#pragma once

#include <span>
#include <vector>

#include "codegen/writer.h"
#include "ir/ir.h"

namespace smalt::codegen {

/// Where one element is held. 16-bit elements always sit in a half of a 32-bit register, usually in pairs.
struct Element {
  Term term;
  int half = 0;

  bool operator==(const Element&) const = default;
};

/// A thread's part of a value, in the order of its layout's registers. A scalar has one element.
using Elements = std::vector<Element>;

Term::Kind register_kind(DType dtype);

/// What the instruction families share: the output, and the registers behind each IR value.
class Emitter {
 public:
  explicit Emitter(const ir::Function& function) : function(function), elements_(function.values.size()) {}

  const ir::Function& function;
  Writer out;
  /// Set once, at the kernel's entry.
  Term thread_index;
  Term warp_index;
  Term shared_start;

  const Elements& elements(ir::ValueId value);
  Term scalar(ir::ValueId value) { return elements(value).front().term; }
  void define(ir::ValueId value, Elements elements) { elements_[value] = std::move(elements); }
  void define(ir::ValueId value, Term scalar) { elements_[value] = {{scalar}}; }

  /// Fresh registers for `count` elements.
  Elements allocate(DType dtype, int count);
  int element_count(ir::ValueId value) const;

  /// The registers that hold `elements` back to back, as memory does, repacking 16-bit ones if need be.
  std::vector<Term> words(DType dtype, std::span<const Element> elements);
  /// A 16-bit element in a register's low half, with anything above it.
  Term low_half(const Element& element);
  Term pair(const Element& low, const Element& high);

  /// Where the thread's first register lies in a tile.
  std::vector<Term> thread_position(const layout::Layout& layout);
  /// True in one of each set of threads that hold the same elements.
  Term is_first_copy(const layout::Layout& layout);

  /// Loads a kernel parameter, declaring it on first use. For a tensor map this is its generic address.
  Term parameter(const ir::Parameter& parameter);
  const std::vector<ir::Parameter>& parameters() const { return parameters_; }
  /// Its size in bytes.
  int size_of(const ir::Parameter& parameter) const;

 private:
  Term thread_digit(int weight, int extent);

  std::vector<Elements> elements_;
  std::vector<ir::Parameter> parameters_;
};

void emit_region(Emitter& emitter, const ir::Region& region);

// The instruction families, a file each. Each returns whether the operation was one of its own.
bool emit_arithmetic(Emitter& emitter, const ir::Operation& operation);
bool emit_cast(Emitter& emitter, const ir::Operation& operation);
bool emit_shape(Emitter& emitter, const ir::Operation& operation);
bool emit_control(Emitter& emitter, const ir::Operation& operation);
bool emit_global_memory(Emitter& emitter, const ir::Operation& operation);
bool emit_shared_memory(Emitter& emitter, const ir::Operation& operation);
bool emit_synchronization(Emitter& emitter, const ir::Operation& operation);
bool emit_tma(Emitter& emitter, const ir::Operation& operation);
bool emit_wgmma(Emitter& emitter, const ir::Operation& operation);

}  // namespace smalt::codegen
