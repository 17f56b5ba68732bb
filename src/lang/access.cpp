#include <smalt/hardware.h>

#include <algorithm>

#include "lang/operands.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using ir::Op;
using ir::ValueId;
using lang::Reference;
using lang::Trace;

/// Elements of memory, for the operations that take an address for each.
struct Elements {
  ValueId address;
  ValueId mask;
  Shape shape;
  ir::Access access;
};

ValueId mask_of(Trace& trace, const Operand& mask) {
  if (const DType given = lang::dtype_of(trace, mask); given != boolean) {
    trace.fail(ErrorCode::dtype_mismatch, fmt::format("a mask is boolean, not {}", given),
               "compare it, as in `x != 0`");
  }
  return lang::convert(trace, mask, boolean);
}

/// Those at `indices`, or with none, all of the view.
Elements select_elements(Trace& trace, const Reference& reference, const Operands& indices,
                         const Operand& mask) {
  std::vector<ValueId> position;
  Shape shape;
  ir::Builder builder = trace.builder();
  ir::Expr inside = builder.integer(1, boolean);
  if (indices.empty()) {
    require_static(trace, reference, "this access");
    shape = reference.shape;
    if (!shape.empty()) lang::check_tile_shape(trace, shape);
    for (int axis = 0; axis < std::ssize(shape); ++axis)
      position.push_back(builder.value(Op::iota, {i32, shape}, {}, axis));
  } else {
    if (indices.size() != reference.shape.size()) {
      trace.fail(ErrorCode::shape_mismatch,
                 fmt::format("{} indices were given for a view of {} with {} axes", indices.size(),
                             reference.describe(trace), reference.shape.size()),
                 "give one for each axis; iota() makes those that just count");
    }
    for (const Operand& index : indices) {
      const DType dtype = lang::dtype_of(trace, index);
      if (is_float(dtype))
        trace.fail(ErrorCode::dtype_mismatch, fmt::format("an index is an integer, not {}", dtype),
                   "use cast(..., i32)");
      position.push_back(lang::saturated_index(trace, lang::value_of(trace, index)));
    }
    shape = lang::broadcast_together(trace, position);
    for (int axis = 0; axis < std::ssize(position); ++axis) {
      if (!reference.axes[axis].is_whole)
        inside = inside & is_within(builder.expr(position[axis]), reference.extent(builder, axis));
    }
  }
  ValueId wanted = mask_of(trace, mask);
  if (!trace.type(wanted).is_scalar())
    wanted = lang::broadcast_to(trace, wanted, shape, "the elements accessed");
  const auto [address, is_in_memory] = locate(builder, reference, position, indices.empty());
  const ir::ViewForm& form = reference.root().form;
  return {lang::broadcast_to(trace, address, shape, ""),
          inside & builder.expr(is_in_memory) & builder.expr(wanted),
          shape,
          {form.argument, form.is_remote, std::max(form.cache, reference.form.cache)}};
}

ValueId load_elements(Trace& trace, const Reference& reference, const Elements& elements) {
  trace.note_load(reference);
  return trace.builder().value(Op::load_at, {reference.dtype, elements.shape},
                               {elements.address, elements.mask}, elements.access);
}

/// `value` as it will be written.
ValueId stored_value(Trace& trace, const Reference& reference, const Operand& value, const Shape& shape) {
  if (const DType given = lang::dtype_of(trace, value); is_float(given) && !is_float(reference.dtype)) {
    trace.fail(ErrorCode::dtype_mismatch,
               fmt::format("storing {} into {} would drop the fractions", given, reference.describe(trace)),
               fmt::format("pass a float tensor, or store cast(value, {})", reference.dtype));
  }
  if (shape.empty()) trace.check_scalar_effect("a scalar store");
  trace.note_store(reference);
  return lang::broadcast_to(trace, lang::convert(trace, value, reference.dtype), shape, "the destination");
}

void store_elements(Trace& trace, const Reference& reference, const Elements& elements,
                    const Operand& value) {
  const ValueId stored = stored_value(trace, reference, value, elements.shape);
  trace.builder().effect(Op::store_at, {elements.address, elements.mask, stored}, elements.access);
}

void check_atomic(Trace& trace, Atomic operation, const Reference& reference, const AtomicOptions& options) {
  const DType dtype = reference.dtype;
  const bool is_wide = bit_size(dtype) >= 32 && dtype != tf32;
  const bool moves_bits = operation == Atomic::exchange || operation == Atomic::compare_exchange;
  const bool adds_floats = operation == Atomic::add && (is_wide || dtype == f16 || dtype == bf16);
  if (is_float(dtype) ? !adds_floats && !(is_wide && moves_bits) : !is_wide) {
    trace.fail(ErrorCode::dtype_mismatch, fmt::format("the card has no such atomic operation on {}", dtype),
               "integers of 32 and 64 bits take every one; floats take add, and those of 32 and 64 bits the "
               "exchanges");
  }
  if (dtype == bf16)
    lang::require_feature(trace, &TargetLimits::has_tma, "an atomic add of bf16", "accumulate in f32");
  if (options.expected.has_value() != (operation == Atomic::compare_exchange)) {
    trace.fail(ErrorCode::invalid_argument,
               "`expected` goes with Atomic::compare_exchange, and with nothing else");
  }
}

}  // namespace

Value load(const Ref& ref, SourceLocation where) {
  Trace& trace = Trace::at(where);
  const Reference source = trace.use(ref);
  require_static(trace, source, "load");
  if (source.is_affine()) {
    lang::check_tile_shape(trace, source.shape);
    trace.note_load(source);
    ir::Builder builder = trace.builder();
    return trace.wrap(builder.value(Op::load, {source.dtype, source.shape}, {source.pack(builder)}));
  }
  const Elements elements = select_elements(trace, source, {}, true);
  const ValueId loaded = load_elements(trace, source, elements);
  if (trace.type(elements.mask).is_scalar()) return trace.wrap(loaded);
  return trace.wrap(trace.builder().value(Op::mark_padding, trace.type(loaded), {loaded, elements.mask}));
}

Value load(const Ref& ref, Operand mask, Operand other) {
  Trace& trace = Trace::at(mask.where());
  const Trace::PinnedLocation pinned(trace);
  const Reference source = trace.use(ref);
  const Elements elements = select_elements(trace, source, {}, mask);
  return select(trace.wrap(elements.mask), trace.wrap(load_elements(trace, source, elements)),
                cast(other, source.dtype));
}

void store(const Ref& ref, Operand value) {
  Trace& trace = Trace::at(value.where());
  const Reference destination = trace.use(ref);
  require_static(trace, destination, "store");
  if (!destination.is_affine()) return store(ref, value, {true, value.where()});
  lang::check_tile_shape(trace, destination.shape);
  const ValueId stored = stored_value(trace, destination, value, destination.shape);
  ir::Builder builder = trace.builder();
  builder.effect(Op::store, {stored, destination.pack(builder)});
}

void store(const Ref& ref, Operand value, Operand mask) { scatter(ref, {}, value, mask); }

Value gather(const Ref& ref, const Operands& indices, Operand mask) {
  Trace& trace = Trace::at(indices.empty() ? mask.where() : indices[0].where());
  const Trace::PinnedLocation pinned(trace);
  const Reference source = trace.use(ref);
  return trace.wrap(load_elements(trace, source, select_elements(trace, source, indices, mask)));
}

void scatter(const Ref& ref, const Operands& indices, Operand value, Operand mask) {
  Trace& trace = Trace::at(value.where());
  const Trace::PinnedLocation pinned(trace);
  const Reference destination = trace.use(ref);
  store_elements(trace, destination, select_elements(trace, destination, indices, mask), value);
}

Value atomic(Atomic operation, const Ref& ref, Operand value, const AtomicOptions& options) {
  Trace& trace = Trace::at(value.where());
  const Trace::PinnedLocation pinned(trace);
  const Reference target = trace.use(ref);
  check_atomic(trace, operation, target, options);
  Elements elements =
      select_elements(trace, target, options.indices, options.mask ? Operand(*options.mask) : Operand(true));
  elements.access.atomic = operation;
  elements.access.ordering = options.ordering;

  std::vector<ValueId> operands{elements.address, elements.mask};
  if (options.expected) operands.push_back(stored_value(trace, target, *options.expected, elements.shape));
  operands.push_back(stored_value(trace, target, value, elements.shape));
  trace.note_store(target, true);
  // All threads are to see the result of one scalar update, and a tile's layout can say that.
  const bool spreads = elements.shape.empty() && !trace.is_inside(Op::one_thread);
  ir::Builder builder = trace.builder();
  if (spreads) operands[0] = builder.broadcast(operands[0], {1});
  const ValueId before =
      builder.value(Op::atomic_at, {target.dtype, trace.type(operands[0]).shape}, operands, elements.access);
  return trace.wrap(spreads ? builder.broadcast(before, {}) : before);
}

void signal_semaphore(const Ref& counter, Operand amount) {
  sync_threads(amount.where());
  one_thread([&] { atomic(Atomic::add, counter, amount, {.ordering = Ordering::release}); }, amount.where());
}

void wait_semaphore(const Ref& counter, Operand value) {
  Trace& trace = Trace::at(value.where());
  const Trace::PinnedLocation pinned(trace);
  const Reference source = trace.use(counter);
  if (!source.shape.empty() || source.dtype != i32) {
    trace.fail(ErrorCode::invalid_view,
               fmt::format("a semaphore is one i32, not {} {}", shape_text(source.shape), source.dtype),
               "index it, as in counters[i]");
  }
  one_thread([&] {
    Elements elements = select_elements(trace, source, {}, true);
    elements.access.ordering = Ordering::acquire;
    while_loop([&] { return trace.wrap(load_elements(trace, source, elements)) < value; },
               [] { volatile_ptx("nanosleep.u32 20;"); });
  });
  sync_threads();
}

}  // namespace smalt
