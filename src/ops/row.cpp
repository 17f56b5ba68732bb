#include "ops/row.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace smalt::ops {
namespace {

Rows::Summary add(const Rows::Summary& first, const Rows::Summary& second) {
  Rows::Summary sums;
  std::ranges::transform(first, second, std::back_inserter(sums),
                         [](const Value& a, const Value& b) { return a + b; });
  return sums;
}

/// Makes each a view of at least 2 axes, with as many of the leading ones merged as all their strides allow.
void merge_leading_axes(std::vector<Tensor>& tensors) {
  const Shape given = tensors[0].shape();
  Shape shape{1};
  std::vector<Shape> strides(tensors.size(), Shape{0});
  for (size_t axis = 0; axis < given.size(); ++axis) {
    const bool is_last = axis + 1 == given.size();
    if (given[axis] == 1 && !is_last) continue;
    bool merges = !is_last;
    for (size_t each = 0; each < tensors.size(); ++each)
      merges &= shape.back() == 1 || strides[each].back() == given[axis] * tensors[each].strides()[axis];
    if (!merges) shape.push_back(1);
    shape.back() *= given[axis];
    for (size_t each = 0; each < tensors.size(); ++each) {
      strides[each].resize(shape.size());
      strides[each].back() = tensors[each].strides()[axis];
    }
  }
  for (size_t each = 0; each < tensors.size(); ++each)
    tensors[each] = restrided(tensors[each], shape, strides[each]);
}

}  // namespace

RowConfig choose_row_config(int64_t length, int inputs, Target target, int sm_count) {
  constexpr int64_t kTileElements = 4096;
  const int64_t most_blocks = has_clusters(target) ? std::bit_floor(std::min<unsigned>(sm_count, 8)) : 1;
  const int64_t most_in_block = inputs == 1 ? 32768 : 8192;
  if (length > most_in_block * most_blocks) return {1, 2 * kTileElements / inputs, 1, true};
  // Small blocks can share a multiprocessor, so that one loads while the other stores.
  const int64_t blocks = std::min(power_of_two_from(parts(length, 2 * kTileElements / inputs)), most_blocks);
  // Four widths an octave keep both the idle registers and the number of kernels small.
  const int64_t share = parts(length, blocks), octave = power_of_two_from(share);
  const int64_t step = octave <= 1024 ? octave : std::max<int64_t>(octave / 8, 1024);
  return {blocks > 1 ? 1 : std::max<int64_t>(kTileElements / octave / inputs, 1),
          std::max<int64_t>(parts(share, step), 1) * step, static_cast<int>(blocks)};
}

Value Rows::Part::columns_of(const Ref& vector) const {
  return keep_padding(cast(load(vector.tile({index.back()}, {shape.back()})), f32));
}

void Rows::Part::write_for_row(const Ref& out, const Value& value) const {
  Shape column = shape;
  column.back() = 1;
  store(out.tile(index, column), value);
}

Rows::Rows(std::span<const Ref> inputs, const RowConfig& config, std::vector<Value> index)
    : inputs_(inputs), config_(config), index_(std::move(index)) {
  if (!config.loops) held_ = read(config.cluster_blocks > 1 ? cluster_rank() : Value(0));
}

Rows::Part Rows::read(const Value& number) const {
  Part part{index_, matrix_tile(inputs_[0], config_.rows, config_.width),
            cast(clamp(inputs_[0].extent(-1) - number * config_.width, 0, config_.width), f32)};
  part.index.push_back(number);
  for (const Ref& input : inputs_) part.inputs.push_back(cast(load(input.tile(part.index, part.shape)), f32));
  return part;
}

void Rows::for_each(std::span<const Ref> inputs, const RowConfig& config,
                    const std::function<void(const Rows&)>& visit) {
  const Ref& x = inputs[0];
  if (config.cluster_blocks == 1) {
    const Shape tile = matrix_tile(x, config.rows, config.width);
    for (const auto& index : tiles(x.at(-1, 0), Shape(tile.begin(), tile.end() - 1)))
      visit(Rows(inputs, config, index));
    return;
  }
  std::vector<Value> index(x.rank() - 1, block_index() / config.cluster_blocks);
  for (int axis = x.rank() - 2; axis > 0; --axis) {
    index[axis - 1] = index[axis] / x.extent(axis);
    index[axis] = index[axis] % x.extent(axis);
  }
  visit(Rows(inputs, config, index));
}

Rows::Summary Rows::reduce(const std::function<Summary(const Part&)>& summarize, const Merge& merge) const {
  const Merge merged = merge ? merge : add;
  const auto summary_of = [&](const Part& part) {
    Summary summary = summarize(part);
    for (Value& each : summary) each = keep_padding(each);
    return summary;
  };
  if (!held_) {
    Summary whole = summary_of(read(0));
    for (const Value& number : range(1, parts(inputs_[0].extent(-1), config_.width)))
      std::ranges::copy(merged(whole, summary_of(read(number))), whole.begin());
    return whole;
  }
  Summary own = summary_of(*held_);
  if (config_.cluster_blocks == 1) return own;

  const Ref posted = shared({std::ssize(own)}, f32, {.swizzle = 0});
  for (int each = 0; each < std::ssize(own); ++each) store(posted[each], reshape(own[each], {}));
  sync_cluster();
  Summary whole;
  for (int block = 0; block < config_.cluster_blocks; ++block) {
    Summary theirs;
    for (int each = 0; each < std::ssize(own); ++each) theirs.push_back(load(posted.in_block(block)[each]));
    whole = block == 0 ? theirs : merged(whole, theirs);
  }
  return whole;
}

void Rows::for_parts(const std::function<void(const Part&)>& visit) const {
  if (held_) return visit(*held_);
  for (const Value& number : range(parts(inputs_[0].extent(-1), config_.width))) visit(read(number));
}

void launch_on_rows(const Kernel& kernel, const RowConfig& config, std::vector<Tensor> rows,
                    const std::vector<Argument>& others, Stream stream) {
  merge_leading_axes(rows);
  const Shape& shape = rows[0].shape();
  const int64_t count = std::accumulate(shape.begin(), shape.end() - 1, int64_t{1}, std::multiplies());
  if (count == 0) return;
  std::vector<Argument> arguments(rows.begin(), rows.end());
  arguments.insert(arguments.end(), others.begin(), others.end());
  kernel.launch(arguments, {stream, config.cluster_blocks > 1 ? count * config.cluster_blocks : 0});
}

}  // namespace smalt::ops
