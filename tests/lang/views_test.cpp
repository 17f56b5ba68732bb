#include <numeric>

#include "testing/kernels.h"
#include "testing/layouts.h"

namespace smalt {
namespace {

/// A view on the host: for each position, the number of the element there, or -1 outside.
struct HostView {
  Shape shape;
  std::function<int(const Shape&)> element;
};

Shape with(Shape numbers, size_t axis, int64_t number) {
  numbers[axis] = number;
  return numbers;
}

/// Applies one random view to both sides.
std::pair<Ref, HostView> viewed(const Ref& ref, const HostView& host, std::mt19937& generator) {
  const auto pick = [&](int64_t count) { return static_cast<int>(generator() % count); };
  const auto index = [&](int number) { return pick(2) == 0 ? Value(number) : block_index() + number; };
  const Shape shape = host.shape;
  const int rank = static_cast<int>(shape.size());
  const int axis = pick(rank);
  const int64_t extent = shape[axis];
  const auto along = [=](int64_t start, int64_t length, int64_t step) {
    return HostView{with(shape, axis, length), [=](const Shape& at) {
                      return start + at[axis] * step < extent
                                 ? host.element(with(at, axis, start + at[axis] * step))
                                 : -1;
                    }};
  };
  const auto regrouped = [=](const Shape& after) {
    return HostView{after, [=](const Shape& at) {
                      int64_t number = 0;
                      for (size_t each = 0; int64_t position : at) number = number * after[each++] + position;
                      Shape before(rank);
                      for (int each = rank; each-- > 0; number /= shape[each])
                        before[each] = number % shape[each];
                      return host.element(before);
                    }};
  };
  switch (pick(7)) {
    case 0: {
      const int step = extent > 3 ? 1 + pick(3) : 1;
      const int length = 1 + pick(extent / step);
      const int start = pick(extent - (length - 1) * step);
      return {ref.slice(axis, index(start), length, step), along(start, length, step)};
    }
    case 1: {
      const int count = 1 + pick(std::min<int64_t>(extent, 3));
      const int part = pick(count);
      const int64_t length = (extent + count - 1) / count;
      return {ref.partition(axis, count, index(part)), along(part * length, length, 1)};
    }
    case 2: {
      std::vector<int> order(rank);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, generator);
      Shape after;
      for (int each : order) after.push_back(shape[each]);
      return {ref.transposed(order), {after, [=](const Shape& at) {
                                        Shape before(rank);
                                        for (int each = 0; each < rank; ++each)
                                          before[order[each]] = at[each];
                                        return host.element(before);
                                      }}};
    }
    case 3: {
      const auto count = static_cast<int64_t>(count_of(shape));
      const int64_t rows = std::gcd<int64_t>(count, 1 + pick(16));
      return {ref.reshaped({rows, -1}), regrouped({rows, count / rows})};
    }
    case 4: {
      const int64_t size = std::gcd<int64_t>(shape.back(), 2 << pick(3));
      if (rank == 4) break;
      return {ref.tiled({size}), regrouped(tile_shape(shape, {size}))};
    }
    case 5: {
      if (rank == 1) break;
      const int chosen = pick(extent);
      Shape after = shape;
      after.erase(after.begin() + axis);
      return {ref.at(axis, index(chosen)),
              {after, [=](Shape at) { return at.insert(at.begin() + axis, chosen), host.element(at); }}};
    }
    default:
      if (rank == 3)
        return {ref.collapse_batch(), {collapse_batch_dims(shape), [=](const Shape& at) {
                                         return host.element({at[1] / shape[2], at[0], at[1] % shape[2]});
                                       }}};
      if (rank != 2) break;
      const int64_t batch = std::gcd<int64_t>(shape[1], 6);
      return {ref.expand_batch({batch}), {expand_batch_dims(shape, {batch}), [=](const Shape& at) {
                                            return host.element({at[1], at[0] * (shape[1] / batch) + at[2]});
                                          }}};
  }
  return {ref, host};
}

TEST(Views, ComposeOverTensorsAndSwizzledBuffers) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    std::mt19937 generator(seed);
    const Shape shape{std::array{1, 2, 3}.at(generator() % 3), std::array{8, 16, 24}.at(generator() % 3),
                      std::array{24, 32, 64, 21}.at(generator() % 4)};
    const Device device = small_card(1, kTargets.at(seed % kTargets.size()));
    const Tensor input = counting(shape, seed % 3 == 0 ? i32 : i16, device);
    const Tensor output = filled({2 << 13}, i32, -1, device);
    std::vector<float> wanted;
    Kernel([&](Ref in, Ref out) {
      std::vector<Ref> refs{whole(in)};
      if (seed % 2 == 1) {
        refs.push_back(shared(shape, in.dtype(),
                              {.swizzle = 128 >> generator() % 3, .is_column_major = generator() % 2 == 0}));
        store(refs[1], load(refs[0]));
        sync_threads();
      }
      HostView host{shape, [&](const Shape& at) {
                      return static_cast<int>((at[0] * shape[1] + at[1]) * shape[2] + at[2]);
                    }};
      for (int step = 0; step < 3; ++step) {
        const auto [ref, next] = viewed(refs.back(), host, generator);
        refs.push_back(ref);
        host = next;
      }
      for_each_position(host.shape,
                        [&](const Shape& at) { wanted.push_back(static_cast<float>(host.element(at))); });
      store(out.slice(0, 0, std::ssize(wanted)).reshaped(host.shape), fill_padding(load(refs.back()), -1));
    })(input, output);
    ASSERT_EQ(output.slice(0, 0, std::ssize(wanted)).to_vector(), wanted) << "seed " << seed;
  }
}

TEST(Views, RunTimeSlicesBoundPipelinesAndStores) {
  for (Target target : {Target::sm_80, Target::sm_90a}) {
    const Device device = small_card(1, target);
    const Tensor x = counting({40, 32}, f32, device);
    const Tensor out = filled({40, 32}, f32, -1, device);
    run_and_assemble(Kernel([](Ref in, Ref result, Value start, Value count) {
                       Value row = 0;
                       for (auto [tile] : pipeline({in.slice(0, start, count).tile_column(0, {8, 32})})) {
                         store(result.slice(0, 1, count).tile({row, 0}, {8, 32}),
                               load(tile) + max(load(tile), 0, {.keep_dims = true}) * 0);
                         row += 1;
                       }
                     }),
                     {x, out, 5, 19});
    EXPECT_EQ(out.to_vector(), tabulate(40, 32, [](int row, int column) {
                return row >= 1 && row < 20 ? (row + 4) * 32 + column : -1;
              }));
  }
}

TEST(Views, AUnionSharesMemoryAndASwizzleRereadsIt) {
  const Tensor out = filled({8, 32}, i32, 0);
  Kernel([](Ref result) {
    const auto groups = shared_union({{{{8, 32}, i32}}, {{{8, 32}, u32}}});
    store(groups[0][0], iota({8, 32}, 1));
    sync_threads();
    store(whole(result), load(groups[1][0].swizzled(0)));
  })(out);
  // PTX manual, "Swizzling Modes": with 128 bytes, chunk c of row r is stored as chunk c ^ r.
  EXPECT_EQ(out.to_vector(), tabulate(8, 32, [](int row, int column) { return column ^ row * 4; }));
}

TEST(Views, AFixedExtentCompilesOnceForEachValue) {
  int traces = 0;
  const Kernel kernel([&](Ref x) {
    ++traces;
    store(x.tile({0}, {x.fixed_extent(0)}), x.fixed_extent(0));
  });
  for (int64_t length : {8, 16, 8}) {
    const Tensor x = filled({length}, i32, 0);
    kernel(x);
    EXPECT_THAT(x.to_vector(), Each(length));
  }
  EXPECT_EQ(traces, 2);
  EXPECT_THAT(kernel.compile({ArgumentType::row_major(i32, 1)}, Target::sm_80, {{12}}).traced_ir(),
              HasSubstr("[12]"));
}

TEST(Access, MasksGathersAndScatters) {
  for (Target target : {Target::sm_80, Target::sm_90a}) {
    const Device device = small_card(1, target);
    const Tensor table = counting({10, 6}, bf16, device);
    const Tensor rows = Tensor::from(std::vector<float>{3, 9, -1, 0, 10}, {5}, i64, device);
    const Tensor gathered = filled({5, 6}, f32, -1, device);
    const Tensor scattered = filled({10, 6}, bf16, -1, device);
    const Tensor masked = filled({10, 6}, bf16, -1, device);
    run_and_assemble(Kernel([](Ref in, Ref index, Ref picked, Ref spread, Ref some) {
                       const Value row = expand_dims(load(whole(index)), 1);
                       const Value column = iota({1, 6}, 1);
                       store(whole(picked), gather(in.with_cache(Cache::evict_last), {row, column}));
                       scatter(spread, {row, column}, 7, column < 4);
                       store(whole(some.with_cache(Cache::evict_first)), load(whole(in), column % 2 == 0, 99),
                             iota({10, 1}, 0) > 4);
                     }),
                     {table, rows, gathered, scattered, masked});
    EXPECT_EQ(gathered.to_vector(), tabulate(5, 6, [](int row, int column) {
                return row == 2 || row == 4 ? 0 : std::array{3, 9, 0, 0}.at(row) * 6 + column;
              }));
    EXPECT_EQ(scattered.to_vector(), tabulate(10, 6, [](int row, int column) {
                return (row == 0 || row == 3 || row == 9) && column < 4 ? 7 : -1;
              }));
    EXPECT_EQ(masked.to_vector(), tabulate(10, 6, [](int row, int column) {
                return row <= 4 ? -1 : column % 2 == 0 ? row * 6 + column : 99;
              }));
  }
}

TEST(Access, AtomicsCombineBlocks) {
  for (DType dtype : {i32, u32, i64, f32, f64, f16, bf16}) {
    const Tensor bins = filled({7}, dtype, 0);
    run_and_assemble(
        Kernel([](Ref counts, Ref x) {
          for (auto [i] : tiles(x, {48})) {
            const Value position = i * 48 + iota({48}, 0);
            atomic(Atomic::add, counts, 1,
                   {.indices = {cast(load(x.tile({i}, {48})), i32) % 7}, .mask = position < x.extent(0)});
          }
        }),
        {bins, counting({700}, i32)});
    EXPECT_THAT(bins.to_vector(), Each(100)) << name_of(dtype);
  }
  const Tensor cells = filled({7}, i32, 12);
  run_and_assemble(Kernel([](Ref cell) {
                     int index = 0;
                     for (Atomic operation : {Atomic::minimum, Atomic::maximum, Atomic::bit_and,
                                              Atomic::bit_or, Atomic::bit_xor, Atomic::exchange})
                       atomic(operation, cell[index++], -6);
                     atomic(Atomic::compare_exchange, cell[index], 5, {.expected = 12});
                   }),
                   {cells});
  EXPECT_THAT(cells.to_vector(), ElementsAre(-6, 12, 12 & -6, 12 | -6, 12 ^ -6, -6, 5));
}

TEST(Access, EveryThreadSeesWhatAScalarAtomicReturned) {
  const Tensor next = filled({1}, i32, 0);
  const Tensor out = filled({9, 256}, i32, -1);
  run_and_assemble(Kernel([](Ref counter, Ref rows) {
                     Value row = atomic(Atomic::add, counter[0], 1);
                     while_loop([&] { return row < rows.extent(0); },
                                [&] {
                                  store(rows[row].tile({0}, {256}), row);
                                  row = atomic(Atomic::add, counter[0], 1);
                                });
                   }),
                   {next, out}, 2);
  EXPECT_EQ(out.to_vector(), tabulate(9, 256, [](int row, int /*column*/) { return row; }));
}

}  // namespace
}  // namespace smalt
