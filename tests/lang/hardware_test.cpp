#include "../../examples/hopper_matmul.h"
#include "testing/kernels.h"

namespace smalt {
namespace {

void expect_fault(const std::function<void()>& action, const std::string& kind) {
  expect_error(action, ErrorCode::kernel_fault, {kind + ": "});
}

TEST(Hardware, TheExampleMatmulAssemblesCleanly) {
  const Signature signature{ArgumentType::row_major(bf16), ArgumentType::column_major(bf16),
                            ArgumentType::row_major(bf16)};
  expect_clean_assembly(Kernel(hopper_matmul, {.cluster_blocks = 2}).compile(signature, Target::sm_90a),
                        Target::sm_90a);
}

TEST(Hardware, CpAsyncAndBarriersJoinTwoRolesOnEveryTarget) {
  const auto copying = [](bool waits) {
    return Kernel([=](Ref in, Ref out) {
      const Ref buffer = shared({32, 48}, f16);
      const Barriers landed(1, 32);
      const auto produce = [&] {
        cp_async(buffer, in.tile({0, 0}, {32, 48}));
        landed[0].arrive_after_cp_async();
        cp_async_commit();
        cp_async_wait(0);
      };
      const auto consume = [&] {
        if (waits) landed[0].wait(0);
        store(out.tile({0, 0}, {32, 48}), load(buffer));
      };
      specialize({{1, 0, produce}, {3, 0, consume}});
    });
  };
  for (Target target : kTargets) {
    const Tensor x = counting({30, 42}, f16, small_card(1, target));
    const Tensor out = filled({32, 48}, f16, -1, x.device());
    run_and_assemble(copying(true), {x, out});
    EXPECT_EQ(out.to_vector(), tabulate(32, 48, [](int row, int column) {
                return row < 30 && column < 42 ? row * 42 + column : 0;
              }));
    EXPECT_THROW(copying(false)(x, out), Fault);
  }
}

TEST(Hardware, TmaCopiesTilesOfAnyRankAndReduces) {
  for (Target target : {Target::sm_90a, Target::sm_120a}) {
    const Tensor x = counting({2, 3, 20, 40}, f32, small_card(1, target));
    const Tensor out = filled({20, 40}, f32, 1, x.device());
    run_and_assemble(Kernel([](Ref in, Ref total) {
                       const Ref buffer = shared({24, 64}, f32);
                       const Barriers landed(1, 1);
                       one_thread([&] {
                         const Ref tile = in[block_index() / 3][block_index() % 3]
                                              .with_cache(Cache::evict_first)
                                              .tile({0, 0}, {24, 64});
                         tma_prefetch(tile);
                         landed[0].arrive_expecting(24 * 64 * 4);
                         tma_load(buffer, tile, landed[0]);
                         while_loop([&] { return !landed[0].test(0); }, [] {});
                         tma_store(total.tile({0, 0}, {24, 64}), buffer, {.reduction = Atomic::add});
                         tma_commit();
                         tma_wait(0);
                       });
                     }),
                     {x, out}, 6);
    EXPECT_EQ(out.to_vector(),
              tabulate(20, 40, [](int row, int column) { return 1 + 6 * (row * 40 + column) + 15 * 800; }));
  }
}

TEST(Hardware, ATensorMapMadeOnTheDeviceClipsAtEachGroup) {
  const Tensor out = filled({140, 64}, bf16, -1);
  const Tensor offsets = Tensor::from(std::vector<float>{0, 5, 135}, {3}, i32, small_card());
  run_and_assemble(Kernel([](Ref rows, Ref starts, Ref workspace) {
                     const Ref buffer = shared({64, 64}, bf16);
                     for (const Value& group : range(2)) {
                       const Value count = load(starts[group + 1]) - load(starts[group]);
                       const Ref part = rows.slice(0, load(starts[group]), count);
                       const Value map =
                           make_tensor_map(part.tile({0, 0}, {64, 64}), buffer, workspace.tile({0}, {128}));
                       store(buffer, group + 1);
                       sync_threads();
                       one_thread([&] {
                         for (const Value& i : range((count + 63) / 64))
                           tma_store(part.tile({i, 0}, {64, 64}), buffer, {.tensor_map = map});
                         tma_commit();
                         tma_wait(0);
                       });
                     }
                   }),
                   {out, offsets, filled({128}, u8, 0)});
  EXPECT_EQ(out.to_vector(), tabulate(140, 64, [](int row, int /*column*/) {
              return row < 5 ? 1 : row < 135 ? 2 : -1;
            }));
}

TEST(Hardware, BlocksOfAClusterExchangeTiles) {
  const auto exchanging = [](bool synchronizes) {
    return Kernel(
        [=](Ref out) {
          const Ref own = shared({256}, i32);
          const Ref received = shared({256}, i32);
          const Barriers landed(1, 1);
          const Value next = (cluster_rank() + 1) % 3;
          one_thread([&] { landed[0].arrive_expecting(1024); });
          store(own, iota({256}, 0) + 1000 * cluster_rank());
          if (synchronizes) sync_cluster();
          store_async(received, load(own.in_block(next)), next, landed[0]);
          landed[0].wait(0, Handover::stores);
          store(out[block_index()].tile({0}, {256}), load(received));
        },
        {.cluster_blocks = 3});
  };
  const Tensor out = filled({6, 256}, i32, -1, small_card(6));
  run_and_assemble(exchanging(true), {out}, 6);
  EXPECT_EQ(out.to_vector(), tabulate(6, 256, [](int block, int index) { return block % 3 * 1000 + index; }));
  EXPECT_THROW(exchanging(false).launch({out}, {.blocks = 6}), Fault);
}

TEST(Hardware, OrdinaryStoresReachWgmmaThroughTheAuthorsBarrier) {
  const Tensor a = small_integers({64, 64}, f16, 1);
  const Tensor c = filled({64, 64}, f32, 0);
  const auto squaring = [](bool waits) {
    return Kernel([=](Ref in, Ref out) {
      const Ref buffer = shared({64, 64}, f16);
      store(buffer, load(whole(in)));
      sync_threads();
      Accumulator sum({64, 64});
      wgmma_fence();
      wgmma(sum, load(whole(in)), buffer);
      wgmma_commit();
      if (waits) wgmma_wait(0);
      store(whole(out), sum.value());
    });
  };
  run_and_assemble(squaring(true), {a, c});
  EXPECT_EQ(c.to_vector(), host_product(a, a));
  expect_fault([&] { squaring(false)(a, c); }, "race");
}

TEST(Hardware, SemaphoresAndNamedBarriersOrderStores) {
  const Tensor rows = filled({3, 128}, i32, 0, small_card(3));
  run_and_assemble(Kernel([](Ref data, Ref done) {
                     wait_for_prior_kernel();
                     launch_next_kernel();
                     wait_semaphore(done[0], block_index());
                     store(data[block_index()].tile({0}, {128}),
                           load(data[block_index() - 1].tile({0}, {128})) + 1);
                     signal_semaphore(done[0]);
                   }),
                   {rows, filled({1}, i32, 0)}, 3);
  EXPECT_EQ(rows.to_vector(), tabulate(3, 128, [](int row, int /*column*/) { return row + 1; }));

  run_and_assemble(Kernel([](Ref data) {
                     const Ref slot = shared({4}, i32);
                     const auto write = [&] {
                       one_lane_per_warp([&] { store(slot[warp_index()], warp_index() + 10); });
                       arrive_named(0, 5);
                     };
                     const auto read = [&] {
                       sync_named(0, 5);
                       store(data[0].tile({0}, {128}), sum(load(slot), 0));
                     };
                     specialize({{4, 0, write}, {1, 0, read}});
                   }),
                   {rows});
  EXPECT_THAT(rows.slice(0, 0, 1).to_vector(), Each(46));
}

TEST(EscapeHatches, PrintAndInlinePtx) {
  std::string printed;
  const Device device = Device::emulator({.on_print = [&](const std::string& text) { printed += text; }});
  const Tensor x = counting({2}, i32, device);
  run_and_assemble(Kernel(
                       [](Ref data, Value scale) {
                         print("100% \"sure\"; {} of {}", {scale, int64_t{1} << 40});
                         const Value reversed =
                             inline_ptx(".reg .b32 t;\nadd.s32 t, $1, $2;\nbrev.b32 $0, t;", u32,
                                        {load(whole(data)), 1});
                         print("{}", {reversed});
                       },
                       {.warps = 1}),
                   {x, 1.5F});
  EXPECT_EQ(printed, "100% \"sure\"; 1.5 of 1099511627776\n[0] 2147483648\n[1] 1073741824\n");
}

TEST(Hardware, RejectsMisuse) {
  const auto expect_rejected = [](const std::function<void(Ref)>& function, ErrorCode code,
                                  std::initializer_list<std::string> phrases, const std::string& source) {
    expect_error([&] { compile_for(function, 1); }, code, phrases, source);
  };
  expect_rejected([](Ref x) { tma_prefetch(x.tile({0, 0}, {8, 64})); }, ErrorCode::misplaced_operation,
                  {"one_thread()"}, "tma_prefetch");
  expect_rejected([](Ref x) { one_thread([&] { load(x.tile({0, 0}, {8, 8})); }); },
                  ErrorCode::misplaced_operation, {"all threads"}, "load(x");
  expect_rejected([](Ref /*x*/) { store_async(shared({128}, i32), 1, 0, Barriers(1, 1)[0]); },
                  ErrorCode::invalid_argument, {"more than one block"}, "store_async");
  expect_rejected([](Ref /*x*/) { specialize({{8, 240, [] {}}, {4, 40, [] {}}}); },
                  ErrorCode::registers_exceeded, {"8 warps with 240", "at most 232"}, "specialize");
  expect_rejected(
      [](Ref x) { store(shared({256, 1024}, bf16).slice(0, 0, 8), load(x.tile({0, 0}, {8, 1024}))); },
      ErrorCode::shared_memory_exceeded, {"524288 for the buffer"}, "shared(");
  expect_rejected(
      [](Ref x) {
        const Value row = cast(max(max(load(x.tile({0, 0}, {8, 8})), 0), 0), i32);
        for (auto [tile] : pipeline({x.tile_row(row, {8, 8})})) print("{}", {load(tile)});
      },
      ErrorCode::misplaced_operation, {"depends on a tile in registers"}, "const Value row");
}

}  // namespace
}  // namespace smalt
