#include "lang/tensor_memory.h"

#include <smalt/shapes.h>

#include "lang/operands.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using ir::Op;
using lang::Trace;
using layout::Lanes;

/// Operands of the tensor cores start on such a column.
constexpr int kColumnAlignment = 4;

int64_t rows_of(const TensorMemory& memory) { return memory.shape()[memory.shape().size() - 2]; }

/// Of one of its matrices.
int64_t matrix_columns(const TensorMemory& memory) {
  if (memory.options().contents == Contents::matrix) return lang::layout_of(memory).columns(rows_of(memory));
  return ceil_div(memory.shape().back(), lang::kScalesInChunk) * lang::kChunkColumns *
         lang::scale_groups(memory);
}

int64_t total_columns(const TensorMemory& memory) {
  return matrix_columns(memory) * element_count({memory.shape().begin(), memory.shape().end() - 2});
}

void check_spec(const Trace& trace, const TensorMemorySpec& spec) {
  const auto& [shape, dtype, options] = spec;
  lang::check_tile_shape(trace, shape);
  const bool is_matrix = options.contents == Contents::matrix;
  if (is_matrix ? !is_storable(dtype) || bit_size(dtype) > 32 : dtype != ue8m0 && dtype != e4m3) {
    trace.fail(ErrorCode::dtype_mismatch,
               fmt::format("tensor memory cannot hold {} of {}", is_matrix ? "a matrix" : "scales", dtype),
               is_matrix ? "use a type of 8 to 32 bits" : "use ue8m0 or e4m3");
  }
  const int64_t rows = shape.size() < 2 ? 0 : shape[shape.size() - 2];
  if (is_matrix ? rows != 64 && rows != 128 : rows < 1 || rows > 256) {
    trace.fail(ErrorCode::invalid_tile,
               fmt::format("in tensor memory, {} rows, not {}",
                           is_matrix ? "a matrix has 64 or 128" : "scales have up to 256", shape_text(shape)),
               fmt::format("make it {}", shape_text(rows > 128 ? Shape{ceil_div(rows, 128), 128, shape.back()}
                                                               : Shape{128, shape.back()})));
  }
  const int multiple =
      (options.is_packed ? 32 / bit_size(dtype) : 1) * (options.is_collective && rows == 64 ? 16 : 1);
  if (is_matrix && shape.back() % multiple != 0) {
    trace.fail(ErrorCode::not_divisible,
               fmt::format("such a matrix has a multiple of {} columns, not {}", multiple, shape.back()),
               fmt::format("make it {}", round_up(shape.back(), multiple)));
  }
}

void note_mode(Trace& trace, bool is_collective) {
  ir::Function& function = trace.function();
  if (!function.tensor_buffers.empty() && function.is_collective != is_collective) {
    trace.fail(ErrorCode::invalid_argument,
               fmt::format("this tensor memory is {}collective, unlike that at {}",
                           is_collective ? "" : "not ", to_string(function.tensor_buffers.front().where)),
               "give all of a kernel's the same `is_collective`");
  }
  if (is_collective && function.launch.cluster_blocks % 2 != 0) {
    trace.fail(ErrorCode::invalid_argument,
               fmt::format("collective tensor memory needs pairs of blocks, but a cluster has {}",
                           function.launch.cluster_blocks),
               "give the kernel the option cluster_blocks = 2");
  }
  function.is_collective = is_collective;
}

void check_capacity(const Trace& trace) {
  const ir::Function& function = trace.function();
  if (function.tensor_columns() <= layout::kTensorColumns) return;
  std::string users;
  for (const ir::TensorBuffer& buffer : function.tensor_buffers)
    users += fmt::format("{}{} at {}", users.empty() ? "" : ", ", buffer.columns, to_string(buffer.where));
  trace.fail(ErrorCode::tensor_memory_exceeded,
             fmt::format("the kernel takes {} columns of tensor memory ({}), but there are {}",
                         function.tensor_columns(), users, layout::kTensorColumns),
             fmt::format("take {} fewer, or overlay buffers with tensor_memory_union()",
                         function.tensor_columns() - layout::kTensorColumns));
}

void require_plain_columns(const Trace& trace, const TensorMemory& memory, std::string_view operation) {
  if (memory.options().contents == Contents::matrix && lang::layout_of(memory).lanes != Lanes::folded) return;
  trace.fail(
      ErrorCode::invalid_view,
      fmt::format(
          "{} cannot regroup scales, or a collective matrix of 64 rows, whose halves lie in different lanes",
          operation),
      "declare a batch of smaller ones, and index that");
}

TensorMemory moved(Trace& trace, const TensorMemory& memory, ir::ValueId columns, Shape shape) {
  const ir::ValueId address = trace.use(memory.address());
  ir::Builder builder = trace.builder();
  return {trace.wrap(builder.expr(address) + builder.expr(columns)),
          {std::move(shape), memory.dtype(), memory.options()}};
}

ir::TensorAccess access_to(const Trace& trace, const TensorMemory& memory, std::string_view operation,
                           bool by_rows) {
  trace.check_all_threads(operation);
  lang::require_matrix(trace, memory, "the tensor memory");
  return {lang::layout_of(memory), by_rows};
}

}  // namespace

Trace& lang::trace_for_tcgen05(SourceLocation where, std::string_view what, std::string fix) {
  Trace& trace = Trace::at(where);
  require_feature(trace, &TargetLimits::has_tcgen05, what, std::move(fix));
  return trace;
}

layout::TensorLayout lang::layout_of(const TensorMemory& memory) {
  const TensorMemoryOptions& options = memory.options();
  return {rows_of(memory) == 128  ? Lanes::all
          : options.is_collective ? Lanes::folded
                                  : Lanes::halves,
          options.is_packed ? 32 / bit_size(memory.dtype()) : 1, memory.shape().back()};
}

int64_t lang::scale_groups(const TensorMemory& scales) {
  return scales.options().contents == Contents::split_scales
             ? 1
             : ceil_div(rows_of(scales), layout::kTensorLanes);
}

void lang::require_matrix(const Trace& trace, const TensorMemory& memory, std::string_view what,
                          Contents contents) {
  constexpr std::array kNames{"matrix", "scales", "split_scales"};
  if (memory.shape().size() != 2) {
    trace.fail(ErrorCode::shape_mismatch, fmt::format("{} is a batch, {}", what, shape_text(memory.shape())),
               "index it, or use collapse_batch()");
  }
  if (memory.options().contents != contents) {
    trace.fail(ErrorCode::invalid_view,
               fmt::format("{} holds {}", what, kNames.at(static_cast<int>(memory.options().contents))),
               fmt::format("use tensor memory with Contents::{}", kNames.at(static_cast<int>(contents))));
  }
}

std::vector<std::vector<TensorMemory>> tensor_memory_union(
    const std::vector<std::vector<TensorMemorySpec>>& groups, SourceLocation where) {
  Trace& trace = lang::trace_for_tcgen05(where, "tensor memory",
                                         "use an Accumulator and mma(), which work on every target");
  ir::Function& function = trace.function();
  ir::Builder builder = trace.builder();
  const ir::Expr start = builder.index(Op::tensor_base) + function.tensor_columns();
  const size_t buffer = function.tensor_buffers.size();
  std::vector<std::vector<TensorMemory>> views;
  for (const std::vector<TensorMemorySpec>& group : groups) {
    views.emplace_back();
    int64_t end = 0;
    for (const TensorMemorySpec& spec : group) {
      check_spec(trace, spec);
      note_mode(trace, spec.options.is_collective);
      function.tensor_buffers.resize(buffer + 1, {trace.where()});
      end +=
          round_up(total_columns(views.back().emplace_back(trace.wrap(start + end), spec)), kColumnAlignment);
      function.tensor_buffers[buffer].columns = std::max(function.tensor_buffers[buffer].columns, end);
    }
  }
  check_capacity(trace);
  return views;
}

TensorMemory tensor_memory(const Shape& shape, DType dtype, TensorMemoryOptions options,
                           SourceLocation where) {
  return tensor_memory_union({{TensorMemorySpec{shape, dtype, options}}}, where)[0][0];
}

TensorMemory TensorMemory::operator[](Operand index) const {
  Trace& trace = Trace::at(index.where());
  if (shape().size() == 2) {
    trace.fail(ErrorCode::invalid_view,
               fmt::format("tensor memory of {} has no batch axis to index", shape_text(shape())),
               "take columns() of it; its rows cannot be cut");
  }
  const ir::ValueId position = lang::index_of(trace, index, "a batch index");
  lang::in_range(trace, trace.function()[position].constant.value_or(0), 0, shape()[0] - 1,
                 "the batch index");
  ir::Builder builder = trace.builder();
  return moved(trace, *this, builder.expr(position) * (total_columns(*this) / shape()[0]),
               {shape().begin() + 1, shape().end()});
}

TensorMemory TensorMemory::columns(Operand start, int64_t length) const {
  Trace& trace = Trace::at(start.where());
  const bool is_matrix = options().contents == Contents::matrix;
  lang::require_matrix(trace, *this, "the tensor memory", options().contents);
  if (is_matrix) require_plain_columns(trace, *this, "columns()");
  const ir::ValueId first = lang::index_of(trace, start, "a slice's start");
  const std::optional<int64_t> known = trace.function()[first].constant;
  lang::in_range(trace, length, 1, shape()[1], "the slice's length");
  lang::in_range(trace, known.value_or(0), 0, shape()[1] - length, "the slice's start");
  const int unit = is_matrix ? lang::layout_of(*this).packing : lang::kScalesInChunk;
  if (known.value_or(trace.function()[first].multiple_of) % unit != 0 || (is_matrix && length % unit != 0)) {
    trace.fail(ErrorCode::not_divisible,
               fmt::format("this tensor memory is cut only at known multiples of {} columns", unit),
               fmt::format("write the start as an index times a multiple of {}", unit));
  }
  ir::Builder builder = trace.builder();
  const int64_t step = is_matrix ? 1 : lang::kChunkColumns * lang::scale_groups(*this);
  return moved(trace, *this, builder.expr(first) / unit * step, {shape()[0], length});
}

TensorMemory TensorMemory::collapse_batch(SourceLocation where) const {
  const Trace& trace = Trace::at(where);
  require_plain_columns(trace, *this, "collapse_batch()");
  return {address_, {collapse_batch_dims(shape(), trace.where()), dtype(), options()}};
}

TensorMemory TensorMemory::expand_batch(const Shape& batch, SourceLocation where) const {
  const Trace& trace = Trace::at(where);
  require_plain_columns(trace, *this, "expand_batch()");
  TensorMemorySpec spec{expand_batch_dims(shape(), batch, trace.where()), dtype(), options()};
  check_spec(trace, spec);
  return {address_, std::move(spec)};
}

Value load(const TensorMemory& memory, TensorLoadOptions options, SourceLocation where) {
  Trace& trace = Trace::at(where);
  const ir::TensorAccess access = access_to(trace, memory, "a load from tensor memory", options.by_rows);
  const ir::ValueId address = trace.use(memory.address());
  ir::Builder builder = trace.builder();
  builder.effect(Op::tcgen05_fence_after);
  const ir::ValueId tile =
      builder.value(Op::tensor_load, {memory.dtype(), memory.shape()}, {address}, access);
  builder.effect(Op::tcgen05_fence_before);
  return trace.wrap(tile);
}

void store(const TensorMemory& memory, Operand value) {
  Trace& trace = Trace::at(value.where());
  const ir::TensorAccess access = access_to(trace, memory, "a store to tensor memory", false);
  const ir::ValueId tile = lang::broadcast_to(trace, lang::convert(trace, value, memory.dtype()),
                                              memory.shape(), "the destination");
  const ir::ValueId address = trace.use(memory.address());
  ir::Builder builder = trace.builder();
  builder.effect(Op::tcgen05_fence_after);
  builder.effect(Op::tensor_store, {tile, address}, access);
  builder.effect(Op::tensor_wait_stores);
  builder.effect(Op::tcgen05_fence_before);
}

}  // namespace smalt
