// Seeded random kernels, each traced beside a plain evaluation on the host. Integers keep both exact.

#include <numeric>

#include "testing/kernels.h"
#include "testing/layouts.h"

namespace smalt {
namespace {

struct HostTile {
  Shape shape;
  std::vector<int> values;

  int at(const Shape& position) const {
    int64_t index = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      index = index * shape[axis] + (shape[axis] == 1 ? 0 : position[axis]);
    return values[index];
  }
};

template <typename Element>
HostTile host_tile(const Shape& shape, Element element) {
  HostTile tile{shape};
  for_each_position(shape, [&](const Shape& position) { tile.values.push_back(element(position)); });
  return tile;
}

Shape with(Shape numbers, int axis, int64_t number) {
  numbers[axis] = number;
  return numbers;
}

/// One tile, on the device and on the host, which each step changes. Its values stay below 100.
class Walk {
 public:
  Walk(unsigned seed, HostTile start, const Value& value)
      : host(std::move(start)), device(value), generator_(seed) {}

  void step() {
    const int axis = pick(host.shape.size());
    const int choice = pick(13);
    story += std::to_string(choice) + "@" + std::to_string(axis) + testing::PrintToString(host.shape) + " ";
    switch (choice) {
      case 0: return relayout();
      case 1: return transpose_axes();
      case 2: return cut(axis, false);
      case 3: return cut(axis, true);
      case 4: return join(axis);
      case 5: return regroup();
      case 6: return fold(axis);
      case 7: return scan(axis);
      case 8: return loop(axis);
      case 9: return branch();
      case 10: return multiply();
      case 11: return find_maximum(axis);
      default: return through_shared_memory();
    }
  }

  HostTile host;
  Value device;
  std::string story;

 private:
  int pick(size_t count) { return static_cast<int>(generator_() % count); }

  template <typename Element>
  void become(const Value& value, const Shape& shape, Element element) {
    device = value % 100;
    host = host_tile(shape, [&](const Shape& position) { return element(position) % 100; });
  }

  void relayout() {
    const DType dtype = std::array{i8, i16, bf16, i32, f64}.at(pick(5));
    const Value first = with_layout(cast(device, dtype), random_layout(generator_, host.shape));
    device = cast(with_layout(first, random_layout(generator_, host.shape)), i32);
    // Joining and cutting frees the result from the pin, so that it may meet others.
    device = slice(concatenate({device, device}, 0), 0, host.shape[0], host.shape[0]);
  }

  void transpose_axes() {
    std::vector<int> order(host.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, generator_);
    Shape shape;
    for (int axis : order) shape.push_back(host.shape[axis]);
    become(transpose(device, order), shape, [&](const Shape& position) {
      Shape before(shape.size());
      for (size_t axis = 0; axis < shape.size(); ++axis) before[order[axis]] = position[axis];
      return host.at(before);
    });
  }

  void cut(int axis, bool is_dynamic) {
    const int64_t extent = host.shape[axis];
    const int64_t step = extent > 4 && pick(3) == 0 ? 2 : 1;
    const int64_t length = pick(2) == 0 ? std::max<int64_t>(extent / 2 / step, 1) : 1 + pick(extent / step);
    const int64_t start =
        pick(2) == 0 ? extent - (length - 1) * step - 1 : pick(extent - (length - 1) * step);
    become(slice(device, axis, is_dynamic ? block_index() + start : Value(start), length, step),
           with(host.shape, axis, length), [&](const Shape& position) {
             return host.at(with(position, axis, start + position[axis] * step));
           });
  }

  void join(int axis) {
    if (host.values.size() > 2048) return;
    const int64_t extent = host.shape[axis];
    become(concatenate({device, device + 1}, axis), with(host.shape, axis, 2 * extent),
           [&](const Shape& position) {
             return host.at(with(position, axis, position[axis] % extent)) +
                    static_cast<int>(position[axis] / extent);
           });
  }

  void regroup() {
    const auto count = std::ssize(host.values);
    const int64_t rows = std::gcd<int64_t>(count, pick(2) == 0 ? 1 << pick(7) : 1 + pick(30));
    host.shape = {rows, count / rows};
    device = reshape(device, host.shape);
  }

  int total_of(const Shape& position, int axis, int64_t end, bool is_sum) const {
    int total = 0;
    for (int64_t along = 0; along < end; ++along)
      total = is_sum ? total + host.at(with(position, axis, along))
                     : std::max(total, host.at(with(position, axis, along)));
    return total;
  }

  void fold(int axis) {
    const bool is_sum = pick(2) == 0;
    become(device + (is_sum ? sum : max)(device, axis, {.keep_dims = true}), host.shape,
           [&](const Shape& position) {
             return host.at(position) + total_of(position, axis, host.shape[axis], is_sum);
           });
  }

  void scan(int axis) {
    const bool is_sum = pick(4) != 0;
    become((is_sum ? cumulative_sum : cumulative_max)(device, axis), host.shape,
           [&](const Shape& position) { return total_of(position, axis, position[axis] + 1, is_sum); });
  }

  void find_maximum(int axis) {
    become(device + argmax(device, axis, {.keep_dims = true}), host.shape, [&](const Shape& position) {
      const int top = total_of(position, axis, host.shape[axis], false);
      int first = 0;
      while (host.at(with(position, axis, first)) != top) ++first;
      return host.at(position) + first;
    });
  }

  void loop(int axis) {
    const int count = pick(4);
    Value carried = device;
    for (const Value& index : range(block_index() + count))
      carried = (carried + max(carried, axis, {.keep_dims = true}) + index) % 100;
    device = carried;
    for (int index = 0; index < count; ++index) {
      host = host_tile(host.shape, [&](const Shape& position) {
        return (host.at(position) + total_of(position, axis, host.shape[axis], false) + index) % 100;
      });
    }
  }

  void branch() {
    const int limit = pick(100);
    Value chosen = device;
    when(
        max(reshape(device, {-1}), 0) > limit, [&] { chosen = chosen * 3 + iota(host.shape, 0); },
        [&] { chosen = chosen + 7; });
    const bool is_taken = std::ranges::max(host.values) > limit;
    become(chosen, host.shape, [&](const Shape& position) {
      return is_taken ? host.at(position) * 3 + static_cast<int>(position[0]) : host.at(position) + 7;
    });
  }

  void multiply() {
    if (host.shape.size() != 2 || host.shape[0] % 16 != 0 || host.shape[1] % 32 != 0 || host.shape[0] > 64)
      return;
    const DType dtype = std::array{i8, bf16, f16, tf32}.at(pick(4));
    const Shape shape{host.shape[0], host.shape[0]};
    Accumulator product(shape, is_float(dtype) ? f32 : i32);
    mma(product, cast(device, dtype), transpose(cast(device, dtype)));
    become(slice(concatenate({cast(product.value(), i32), cast(product.value(), i32)}, 0), 0, 0, shape[0]),
           shape, [&](const Shape& position) {
             int total = 0;
             for (int64_t depth = 0; depth < host.shape[1]; ++depth)
               total += host.at({position[0], depth}) * host.at({position[1], depth});
             return total;
           });
  }

  void through_shared_memory() {
    const Ref buffer =
        shared(host.shape, std::array{u8, f16, i32}.at(pick(3)),
               {.swizzle = 128 >> pick(3), .is_column_major = host.shape.size() > 1 && pick(2) == 0});
    store(buffer, cast(device, buffer.dtype()));
    sync_threads();
    device = cast(load(buffer), i32);
  }

  std::mt19937 generator_;
};

TEST(RandomKernels, MatchTheHostOnEveryTarget) {
  const char* asked = std::getenv("SMALT_RANDOM_KERNELS");
  for (unsigned seed = 0; seed < (asked != nullptr ? std::stoul(asked) : 400); ++seed) {
    std::mt19937 generator(seed);
    const Target target = kTargets.at(seed % kTargets.size());
    const Device device = small_card(1, target);
    const HostTile start = host_tile(random_shape(generator), [&](const Shape& /*position*/) {
      return static_cast<int>(generator() % 100);
    });
    const Tensor input =
        Tensor::from(std::vector<float>(start.values.begin(), start.values.end()), start.shape, i32, device);
    const Tensor output = filled({1 << 13}, i32, -1, device);
    HostTile wanted;
    std::string story;
    const Kernel kernel(
        [&](Ref in, Ref out) {
          Walk walk(seed, start, keep_padding(load(whole(in))));
          for (int count = 0; count < 5; ++count) walk.step();
          std::tie(wanted, story) = std::tie(walk.host, walk.story);
          store(out.slice(0, 0, std::ssize(wanted.values)).reshaped(wanted.shape), walk.device);
        },
        {.warps = 4});
    try {
      if (seed % 16 == 0) assemble(kernel.compile({input, output}).ptx(), target);
      kernel(input, output);
    } catch (const Error& error) {
      FAIL() << "seed " << seed << ": " << story << error.what();
    }
    ASSERT_EQ(output.slice(0, 0, std::ssize(wanted.values)).to_vector(),
              std::vector<float>(wanted.values.begin(), wanted.values.end()))
        << "seed " << seed << ": " << story;
  }
}

TEST(Conversions, BetweenRandomLayoutsKeepEveryElementWithNoBankConflict) {
  std::mt19937 generator(5);
  for (int trial = 0; trial < 300; ++trial) {
    const Shape shape = random_shape(generator);
    const int warps = std::array{1, 2, 4, 6}.at(trial % 4);
    const Layout from = random_layout(generator, shape, warps);
    const Layout to = random_layout(generator, shape, warps);
    const DType dtype = std::array{u4, u8, f16, f32, i64, boolean}.at(generator() % 6);
    SCOPED_TRACE(testing::PrintToString(shape) + to_string(from) + " to " + to_string(to) + " " +
                 std::string(name_of(dtype)));
    uint64_t conflicts = 0;
    const Device device = Device::emulator({.target = kTargets.at(trial % kTargets.size()),
                                            .on_profile = [&](const std::vector<LineProfile>& lines) {
                                              for (const LineProfile& line : lines)
                                                conflicts += line.bank_conflicts;
                                            }});
    std::vector<float> values(count_of(shape));
    for (float& value : values) value = static_cast<float>(generator() % (dtype == boolean ? 2 : 16));
    const Tensor out = filled(shape, i32, -1, device);
    Kernel([&](Ref in, Ref result) {
      store(whole(result), cast(with_layout(with_layout(cast(load(whole(in)), dtype), from), to), i32));
    })(Tensor::from(values, shape, i32, device), out);
    ASSERT_EQ(out.to_vector(), values);
    // An odd digit below a lane's makes that lane's stride more than one bit of the position.
    const auto is_binary = [](const Layout& layout) {
      return std::ranges::all_of(layout.threads(),
                                 [](const Digit& digit) { return (digit.stride & (digit.stride - 1)) == 0; });
    };
    EXPECT_EQ(is_binary(from) && is_binary(to) ? conflicts : 0, 0);
  }
}

TEST(Conversions, AreReportedAndCanBeForbidden) {
  const auto transposing = [](Ref in, Ref out) {
    store(out.tile({0, 0}, {64, 64}), transpose(load(in.tile({0, 0}, {64, 64}))));
  };
  EXPECT_THAT(compile_for(transposing, 2, f32).conversions(),
              ElementsAre(HasSubstr("through shared memory")));
  const auto symmetric = [](Ref in, Ref out) {
    const Value x = load(in.tile({0, 0}, {64, 64}));
    store(out.tile({0, 0}, {64, 64}), x + transpose(x));
  };
  expect_error(
      [&] {
        Kernel(symmetric, {.conversions = Conversion::forbidden})
            .compile(Signature(2, ArgumentType::row_major(f32)), Target::sm_80);
      },
      ErrorCode::layout_conflict, {"forbidden", "`store` at"}, "transpose(x)");
  const auto clashing = [](Ref out) {
    const Value rows = with_layout(iota({64, 64}, 0), Layout::blocked({64, 64}, 1, 4, 4));
    const Value columns = with_layout(iota({64, 64}, 1), Layout::accumulator({64, 64}, 4));
    store(out.tile({0, 0}, {64, 64}), rows + columns);
  };
  expect_error([&] { compile_for(clashing, 1); }, ErrorCode::layout_conflict,
               {"`with_layout` at", "registers(4:1@1", "registers(2:1@1"}, "const Value columns");
}

}  // namespace
}  // namespace smalt
