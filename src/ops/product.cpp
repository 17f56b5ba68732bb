#include "ops/product.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

namespace smalt::ops {
namespace {

constexpr size_t kMostExtras = 8;
constexpr int kMostSplits = 1024;

Value activate(const Value& x, Activation activation) {
  switch (activation) {
    case Activation::relu: return relu(x);
    case Activation::gelu: return gelu(cast(x, f32));
    case Activation::silu: return silu(cast(x, f32));
    case Activation::none: break;
  }
  return x;
}

Ref at_batch(const Ref& tensor, std::span<const Value> batch) {
  return batch.empty() ? tensor : at_batch(tensor[batch[0]], batch.subspan(1));
}

struct OutputTile {
  OutputTile(std::span<const Value> index, int64_t rows, int64_t columns)
      : batch(index.first(index.size() - 2)), i(index[batch.size()]), j(index.back()), m(rows), n(columns) {}

  /// Of a tensor with the result's shape.
  Ref of(const Ref& tensor) const { return at_batch(tensor, batch).tile({i, j}, {m, n}); }

  /// From a tensor that broadcasts to it.
  Value read(const Ref& extra, bool by_row, bool by_column) const {
    const Ref matrix = matrix_at(extra, batch);
    const auto along_row = [&](const Ref& row) {
      return by_column ? load(row.tile({j}, {n})) : load(row[0]);
    };
    if (!by_row) return along_row(matrix.rank() == 1 ? matrix : matrix[0]);
    return by_column ? load(matrix.tile({i, j}, {m, n}))
                     : expand_dims(load(matrix.at(1, 0).tile({i}, {m})), 1);
  }

  std::span<const Value> batch;
  Value i;
  Value j;
  int64_t m;
  int64_t n;
};

Value finished(const Value& sum, const OutputTile& tile, const Ref& out, std::span<const Ref> extras,
               const Finish& finish, const Epilogue::Function& epilogue) {
  const auto widened = [](const Value& part) { return is_float(part.dtype()) ? cast(part, f32) : part; };
  size_t used = 0;
  const auto next = [&] {
    const size_t index = used++;
    return widened(
        tile.read(extras[index], (finish.by_row >> index & 1) != 0, (finish.by_column >> index & 1) != 0));
  };
  Value result = sum;
  if (finish.has_a_scale) result *= next();
  if (finish.has_b_scale) result *= next();
  if (finish.has_bias) result += next();
  result = activate(result, finish.activation);
  if (finish.has_residual) result += next();
  if (finish.adds_to_out) result += widened(load(tile.of(out)));
  std::vector<Value> rest;
  while (used < extras.size()) rest.push_back(next());
  try {
    return epilogue ? epilogue(result, rest) : result;
  } catch (const Error& error) {
    throw AuthorsError(error);
  }
}

std::vector<std::string> names_after(std::vector<std::string> names, const Finish& finish) {
  names.emplace_back("out");
  for (const auto& [is_given, name] : {std::pair{finish.has_a_scale, "a_scale"},
                                       {finish.has_b_scale, "b_scale"},
                                       {finish.has_bias, "bias"},
                                       {finish.has_residual, "residual"}}) {
    if (is_given) names.emplace_back(name);
  }
  return names;
}

/// Adds the splits in a fixed order, so that results repeat bit for bit.
Kernel split_sum_kernel(const Finish& finish, const Epilogue::Function& epilogue) {
  const auto add_splits = [=](std::span<const Ref> tensors, std::span<const Value> /*numbers*/) {
    constexpr int kRows = 4, kColumns = 128, kLoadsAtOnce = 4;
    const Ref &sums = tensors[0], &out = tensors[1];
    await_prior_kernel();
    for (const auto& index : tiles(out, matrix_tile(out, kRows, kColumns))) {
      const OutputTile tile(index, kRows, kColumns);
      Value sum = full({kRows, kColumns}, 0, sums.dtype());
      for (const Value& first : range(0, sums.extent(0), kLoadsAtOnce)) {
        for (int split = 0; split < kLoadsAtOnce; ++split)
          sum += keep_padding(load(tile.of(sums[first + split])));
      }
      store(tile.of(out), finished(sum, tile, out, tensors.subspan(2), finish, epilogue));
    }
  };
  return kernel_of_lists(add_splits, {"sum_splits", names_after({"sums"}, finish)});
}

/// With all axes but the last merged, if the strides allow it.
std::optional<Tensor> as_matrix(const Tensor& tensor) {
  int64_t rows = 1, stride = 0;
  for (int axis = tensor.rank() - 2; axis >= 0; --axis) {
    if (tensor.shape()[axis] == 1) continue;
    if (rows == 1) stride = tensor.strides()[axis];
    if (tensor.strides()[axis] != rows * stride) return std::nullopt;
    rows *= tensor.shape()[axis];
  }
  return restrided(tensor, {rows, tensor.shape().back()}, {stride, tensor.strides().back()});
}

DType default_dtype(DType factor, const MatmulOptions& options) {
  const auto has_floats = [](const std::optional<Tensor>& tensor) {
    return tensor && is_float(tensor->dtype());
  };
  const bool has_fractions = has_floats(options.a_scale) || has_floats(options.b_scale) ||
                             has_floats(options.bias) || has_floats(options.residual) ||
                             options.activation > Activation::relu;
  return !is_float(factor) && has_fractions ? bf16 : product_dtype(factor);
}

}  // namespace

Epilogue::Epilogue(Function function) : state_(std::make_shared<State>()) {
  state_->function = std::move(function);
}

Ref matrix_at(const Ref& tensor, std::span<const Value> batch) {
  if (tensor.rank() <= 2) return tensor;
  return matrix_at(tensor[minimum(batch[batch.size() - (tensor.rank() - 2)], tensor.extent(0) - 1)], batch);
}

Kernel product_kernel(const ProductKind* kind, const MatmulConfig& config, const Finish& finish,
                      const Epilogue::Function& epilogue) {
  const auto walk_tiles = [=](std::span<const Ref> tensors, std::span<const Value> /*numbers*/) {
    const size_t count = kind->factor_names.size();
    const Ref& out = tensors[count];
    const bool is_split = config.splits > 1;  // The output's first axis then counts the splits.
    if (is_split) let_next_kernel_start();
    const Value steps = parts(tensors[0].extent(-1), config.tile_k);
    for (const auto& index : tiles(out, matrix_tile(out, config.tile_m, config.tile_n),
                                   {.cluster_blocks = config.cluster_blocks})) {
      const OutputTile tile(index, config.tile_m, config.tile_n);
      const Value share = is_split ? parts(steps, out.extent(0)) : steps;
      const Value first = is_split ? index[0] * share : Value(0);
      const Value end = is_split ? minimum(first + share, steps) : steps;
      const Value sum =
          kind->sum_tile(tensors.first(count), {tile.batch, tile.i, tile.j, first, end}, config);
      const TimedRegion region("epilogue");
      store(tile.of(out), finished(sum, tile, out, tensors.subspan(count + 1), finish, epilogue));
    }
  };
  return kernel_of_lists(walk_tiles, {kind->name, names_after(kind->factor_names, finish)});
}

Product::Product(const Tensor& a, const Shape& shape, bool shares_b, const MatmulOptions& options)
    : options_(options),
      result_(
          output_of(shape, options.out_dtype, default_dtype(a.dtype(), options), options.out, a.device())),
      a_(a),
      out_(result_),
      finish_{options.a_scale.has_value(), options.b_scale.has_value(), options.bias.has_value(), false,
              options.activation} {
  if (const std::optional<Tensor>& scale = options.a_scale) {
    add("a_scale",
        scale->rank() == 1 ? restrided(*scale, {scale->shape()[0], 1}, {scale->strides()[0], 0}) : *scale);
  }
  if (options.b_scale) add("b_scale", *options.b_scale);
  if (options.bias) add("bias", *options.bias);
  finish_.adds_to_out = options.residual && is_same_view(*options.residual, out_);
  finish_.has_residual = options.residual && !finish_.adds_to_out;
  if (finish_.has_residual) add("residual", *options.residual);
  if (options.extras.size() > (options.epilogue ? kMostExtras : 0)) {
    throw Error(ErrorCode::invalid_argument, {},
                fmt::format("extras are for an epilogue, which takes up to {}, but there are {}", kMostExtras,
                            options.extras.size()),
                options.epilogue ? "pass fewer" : "pass an epilogue too");
  }
  for (const Tensor& extra : options.extras) add("an extra", extra);
  if (shares_b && a.rank() > 2) fold_batch();
  for (size_t index = 0; index < extras_.size(); ++index) {
    const Shape& extents = extras_[index].shape();
    if (extents.size() > 1 && extents[extents.size() - 2] != 1) finish_.by_row |= 1U << index;
    if (extents.back() != 1) finish_.by_column |= 1U << index;
  }
}

void Product::add(std::string_view name, const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const auto broadcasts = [](int64_t given, int64_t wanted) { return given == wanted || given == 1; };
  if (tensor.rank() > out_.rank() ||
      !std::equal(shape.rbegin(), shape.rend(), out_.shape().rbegin(), broadcasts)) {
    throw Error(ErrorCode::shape_mismatch, {},
                fmt::format("{} ({}) does not broadcast to the result, which is {}", name, to_string(tensor),
                            fmt::join(out_.shape(), " x ")),
                "give each of its axes, counted from the last, the result's extent or 1");
  }
  extras_.push_back(tensor);
}

void Product::fold_batch() {
  const std::optional<Tensor> a = as_matrix(a_), out = as_matrix(out_);
  if (!a || !out) return;
  std::vector<Tensor> extras;
  for (const Tensor& extra : extras_) {
    const std::optional<Tensor> folded = as_matrix(extra);
    if (!folded || (folded->shape()[0] != 1 && folded->shape()[0] != out->shape()[0])) return;
    extras.push_back(*folded);
  }
  std::tie(a_, out_, extras_) = std::tie(*a, *out, extras);
}

MatmulSizes Product::sizes() const {
  const Shape& shape = out_.shape();
  return {shape[shape.size() - 2], shape.back(), a_.shape().back(), a_.dtype(),
          std::accumulate(shape.begin(), shape.end() - 2, int64_t{1}, std::multiplies())};
}

Tensor Product::run(const ProductKind& kind, std::vector<Argument> factors,
                    const MatmulConfig& config) const {
  static const Epilogue nothing({});
  Epilogue::State& epilogue = (options_.epilogue ? *options_.epilogue : nothing).state();
  const auto finish = [&](const Kernel& kernel, std::vector<Argument> arguments) {
    arguments.emplace_back(out_);
    arguments.insert(arguments.end(), extras_.begin(), extras_.end());
    kernel.launch(arguments, {options_.stream});
    return result_;
  };
  if (config.splits < 1 || config.splits > kMostSplits) {
    throw Error(ErrorCode::invalid_argument, {}, fmt::format("K cannot have {} splits", config.splits),
                fmt::format("ask for 1 to {}", kMostSplits));
  }
  MatmulConfig compiled = config;
  compiled.splits = out_.rank() == 5 ? 1 : std::min(config.splits, 2);  // The sums need an axis more.
  if (compiled.splits == 1) {
    const auto make = [&] { return product_kernel(&kind, compiled, finish_, epilogue.function); };
    return finish(epilogue.kernels.get({&kind, compiled, finish_}, make), std::move(factors));
  }
  Shape shape = out_.shape();
  shape.insert(shape.begin(), config.splits);
  const Tensor sums = Tensor::scratch(shape, is_float(a_.dtype()) ? f32 : i32, a_.device(), options_.stream);
  factors.emplace_back(sums);
  nothing.state()
      .kernels.get({&kind, compiled, {}}, [&] { return product_kernel(&kind, compiled); })
      .launch(factors, {options_.stream});
  return finish(epilogue.kernels.get({nullptr, {}, finish_},
                                     [&] { return split_sum_kernel(finish_, epilogue.function); }),
                {sums});
}

}  // namespace smalt::ops
