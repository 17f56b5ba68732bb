// Block-scaled and sparse matmul, which only Blackwell's tensor cores have.

#include <fmt/ranges.h>
#include <smalt/smalt.h>

#include <numeric>

#include "ops/common.h"

namespace smalt::ops {
namespace {

constexpr int kTile = 128;
constexpr int kStages = 6;
constexpr int kLineBytes = 128;  ///< Of the left operand in one stage.
constexpr int kEpilogueColumns = 64;

/// One operand's stages, and its tile for a step of the output tile (i, j).
struct Input {
  Ref stages;
  std::function<Ref(const Value& i, const Value& j, const Value& step)> tile;
};

/// Metadata or scales go on to tensor memory. A copy may not overtake a product, so each stage has its own
/// columns.
struct Extra {
  Input input;
  TensorMemory held;
};

Extra scales_of(const Ref& scales, bool is_left, int64_t count) {
  return {{shared({kStages, 1, count, kLineBytes}, scales.dtype(), {.swizzle = 0}),
           [=](const Value& i, const Value& j, const Value& step) {
             return scales.tile({is_left ? i : j, step, 0}, {1, count, kLineBytes});
           }},
          tensor_memory({kStages, kTile, count}, scales.dtype(),
                        {.is_collective = true, .contents = Contents::scales})};
}

Extra metadata_of(const Ref& metadata, int64_t bytes) {
  // A block without a tile borrows metadata, since zeros are not valid ones.
  return {{shared({kStages, kTile, bytes}, u8),
           [=](const Value& i, const Value& /*j*/, const Value& step) {
             return metadata.tile({minimum(i, metadata.extent(0) / kTile - 1), step}, {kTile, bytes});
           }},
          tensor_memory({kStages, kTile, bytes}, u8, {.is_packed = true, .is_collective = true})};
}

/// Starts the copies that TMA can do, and does the rest. The pair's first block counts both blocks' work.
void fetch(const std::vector<Input>& inputs, const Value& i, const Value& j, const Value& step,
           const Value& stage, const Barrier& full) {
  int64_t bytes = 0;
  bool has_stored = false;
  for (const Input& input : inputs) {
    const Ref staged = input.stages[stage], tile = input.tile(i, j, step);
    if (can_tma_load(staged, tile)) {
      const Shape shape = tile.shape();
      bytes +=
          std::accumulate(shape.begin(), shape.end(), int64_t{byte_size(tile.dtype())}, std::multiplies());
      one_thread([&] { tma_load(staged, tile, full, {.is_leader_tracked = true}); });
    } else {
      const int64_t parts = std::gcd(tile.shape()[0], 8);  // Few enough elements for the registers.
      for (const Value& part : range(parts))
        store(staged.partition(0, parts, part), load(tile.partition(0, parts, part)));
      has_stored = true;
    }
  }
  // Even with nothing stored, or a warp could fall a whole phase behind at the next wait, and never end it.
  sync_threads();
  one_thread([&] {
    when(
        cluster_rank() == 0, [&] { full.arrive_expecting(2 * bytes); },
        [&] { full.arrive_in(0, has_stored ? Handover::stores : Handover::signal_only); });
  });
}

/// Pairs of blocks multiply tiles of 256 x 128, with a role each to load, to issue products, and to store
/// from one accumulator while the other fills.
void multiply(const Ref& a, const Ref& b, const Ref& c, const std::vector<Extra>& extras,
              bool is_b_row_major) {
  const bool is_sparse = extras.size() == 1;
  const int64_t a_depth = kLineBytes / byte_size(a.dtype()), b_depth = a_depth * (is_sparse ? 2 : 1);
  std::vector<Input> inputs{
      {shared({kStages, kTile, a_depth}, a.dtype()),
       [&](const Value& i, const Value& /*j*/, const Value& step) {
         return a.tile({i, step}, {kTile, a_depth});
       }},
      {shared({kStages, b_depth, kTile / 2}, b.dtype(), {.is_column_major = !is_b_row_major}),
       [&](const Value& /*i*/, const Value& j, const Value& step) {
         return b.tile({step, 2 * j + cluster_rank()}, {b_depth, kTile / 2});
       }}};
  for (const Extra& extra : extras) inputs.push_back(extra.input);
  const TensorMemory sums =
      tensor_memory({2, kTile, kTile}, is_float(a.dtype()) ? f32 : i32, {.is_collective = true});
  const Barriers full(kStages, 2), empty(kStages, 1), summed(2, 1), drained(2, 2);
  const Value steps = maximum(parts(b.extent(0), b_depth), 1);

  const auto load_stages = [&] {
    Value count = 0;
    for (auto [i, j] : tiles(c, {kTile, kTile})) {
      for (const Value& step : range(steps)) {
        empty[count % kStages].wait(count / kStages ^ 1);
        fetch(inputs, i, j, step, count % kStages, full[count % kStages]);
        count += 1;
      }
    }
  };

  const auto issue = [&](const Value& stage, const TensorMemory& sum, const Value& accumulates) {
    for (const Extra& extra : extras) tcgen05_copy(extra.held[stage], extra.input.stages[stage]);
    tcgen05_mma(sum, inputs[0].stages[stage], inputs[1].stages[stage],
                is_sparse ? Tcgen05Options{accumulates, empty[stage], extras[0].held[stage]}
                          : Tcgen05Options{
                                accumulates, empty[stage], {}, extras[0].held[stage], extras[1].held[stage]});
  };

  const auto issue_products = [&] {
    Value count = 0, turn = 0;
    for ([[maybe_unused]] const auto& index : tiles(c, {kTile, kTile})) {
      when(cluster_rank() == 0, [&] {
        drained[turn % 2].wait(turn / 2 ^ 1, Handover::stores);
        for (const Value& step : range(steps)) {
          full[count % kStages].wait(count / kStages, Handover::stores);
          one_thread([&] { issue(count % kStages, sums[turn % 2], step > 0); });
          count += 1;
        }
        one_thread([&] { tcgen05_commit(summed[turn % 2]); });
      });
      turn += 1;
    }
  };

  const auto store_sums = [&] {
    Value turn = 0;
    for (auto [i, j] : tiles(c, {kTile, kTile})) {
      summed[turn % 2].wait(turn / 2);
      for (int part = 0; part < kTile / kEpilogueColumns; ++part) {
        const Value sum =
            load(sums[turn % 2].columns(part * kEpilogueColumns, kEpilogueColumns), {.by_rows = true});
        store(c.tile({i, j * (kTile / kEpilogueColumns) + part}, {kTile, kEpilogueColumns}), sum);
      }
      sync_threads();
      one_thread([&] { drained[turn % 2].arrive_in(0); });
      turn += 1;
    }
  };

  specialize({{4, 0, store_sums}, {4, 0, load_stages}, {1, 0, issue_products}});
}

/// Elements of K that share a scale, counting an e2m1x2 as one.
int64_t block_length(DType operand, DType scale) { return operand != e2m1x2 ? 32 : scale == e4m3 ? 8 : 16; }

Kernel scaled_kernel(bool is_b_row_major) {
  return Kernel(
      [=](Ref a, Ref b, Ref a_scales, Ref b_scales, Ref c) {
        const int64_t count = kLineBytes / block_length(a.dtype(), a_scales.dtype());
        multiply(a, b, c, {scales_of(a_scales, true, count), scales_of(b_scales, false, count)},
                 is_b_row_major);
      },
      {"scaled_matmul", {"a", "b", "a_scales", "b_scales", "out"}, 0, 2});
}

Kernel sparse_kernel(bool is_b_row_major) {
  return Kernel(
      [=](Ref values, Ref metadata, Ref b, Ref c) {
        multiply(values, b, c, {metadata_of(metadata, byte_size(b.dtype()) == 1 ? 32 : 16)}, is_b_row_major);
      },
      {"sparse_matmul", {"values", "metadata", "b", "out"}, 0, 2});
}

/// The tensor cores read those of 4 and 32 bits only along K.
bool is_read_by_rows(const Tensor& b) {
  return b.strides()[0] != 1 && b.dtype() != e2m1x2 && byte_size(b.dtype()) <= 2;
}

void require_shape(std::string_view name, const Tensor& given, const Shape& shape, std::string_view fix) {
  if (given.shape() == shape) return;
  throw Error(ErrorCode::shape_mismatch, {},
              fmt::format("{} is {}, but for these operands must be {}", name, to_string(given),
                          fmt::join(shape, " x ")),
              std::string(fix));
}

void require_matrices(std::string_view name, const Tensor& a, const Tensor& b) {
  if (a.device().target() != Target::sm_100a) {
    throw Error(ErrorCode::unsupported_target, {},
                fmt::format("{} is on sm_100a, not on {}", name, a.device().description()),
                "expand the operands, and use matmul");
  }
  if (a.rank() != 2 || b.rank() != 2)
    throw Error(ErrorCode::shape_mismatch, {},
                fmt::format("{} takes matrices, not {} and {}", name, to_string(a), to_string(b)));
}

Tensor product_for(const Tensor& a, const Tensor& b, DType by_default, const ProductOptions& options) {
  return output_of({a.shape()[0], b.shape()[1]}, options.out_dtype, by_default, options.out, a.device());
}

}  // namespace

Tensor scaled_matmul(const Tensor& a, const Tensor& b, const Tensor& a_scales, const Tensor& b_scales,
                     const ProductOptions& options, SourceLocation where) {
  return at_callers_line(where, [&] {
    require_matrices("scaled_matmul", a, b);
    require_shape("b", b, {a.shape()[1], b.shape()[1]}, "give it the K of a");
    const int64_t length = block_length(a.dtype(), a_scales.dtype());
    const auto arranged = [&](std::string_view name, const Tensor& scales, int64_t rows) {
      const Shape plain{rows, parts(a.shape()[1], length)};
      require_shape(name, scales, scales.rank() == 3 ? arranged_shape(plain) : plain,
                    "pass a scale for each block of each row of a, or column of b");
      if (scales.rank() == 3) return scales;
      const Tensor out = Tensor::scratch(arranged_shape(plain), scales.dtype(), a.device(), options.stream);
      return arrange_scales(scales, {.out = out, .stream = options.stream});
    };
    const Tensor left = arranged("a_scales", a_scales, a.shape()[0]),
                 right = arranged("b_scales", b_scales, b.shape()[1]);
    Tensor c = product_for(a, b, bf16, options);
    cached<scaled_kernel>(is_read_by_rows(b)).launch({a, b, left, right, c}, {options.stream});
    return c;
  });
}

Tensor sparse_matmul(const SparseMatrix& a, const Tensor& b, const ProductOptions& options,
                     SourceLocation where) {
  return at_callers_line(where, [&] {
    require_matrices("sparse_matmul", a.values, b);
    const auto [values, metadata] = compressed_shapes({a.values.shape()[0], b.shape()[0]}, a.values.dtype());
    require_shape("the sparse matrix", a.values, values, "compress a matrix with the K of b");
    require_shape("its metadata", a.metadata, metadata, "pass what compress_sparse made");
    Tensor c = product_for(a.values, b, product_dtype(b.dtype()), options);
    cached<sparse_kernel>(is_read_by_rows(b)).launch({a.values, a.metadata, b, c}, {options.stream});
    return c;
  });
}

}  // namespace smalt::ops
