#pragma once

// c = a b for bf16 on Hopper, written wholly at the hardware level: what the compiler makes of
// matmul_gelu.h's loops. `a` and `c` are row-major and `b` is column-major, with rows that are multiples of
// 16 bytes. Launch it in clusters of two, with as many blocks as the card has SMs.

#include <smalt/smalt.h>

inline void hopper_matmul(smalt::Ref a, smalt::Ref b, smalt::Ref c) {
  using namespace smalt;
  constexpr int kM = 128, kN = 256, kK = 64, kStages = 4, kChunk = 64, kComputeWarps = 8;
  const Ref a_stages = shared({kStages, kM, kK}, bf16);
  const Ref b_stages = shared({kStages, kK, kN}, bf16, {.is_column_major = true});
  const Ref chunks = shared({2, kM, kChunk}, bf16);
  const Barriers full(kStages, 1);
  const Barriers empty(kStages, 2 * kComputeWarps);  // Both blocks copy into each stage.

  // A cluster takes two tiles, one above the other, and so shares b. Every role walks the same ones.
  const Value rows = (c.extent(0) + (2 * kM - 1)) / (2 * kM);
  const Value columns = (c.extent(1) + (kN - 1)) / kN;
  const Value steps = (a.extent(1) + (kK - 1)) / kK;
  const auto for_each_tile = [&](const std::function<void(const Value&, const Value&)>& visit) {
    Value number = block_index() / 2;
    while_loop([&] { return number < rows * columns; },
               [&] {
                 const Value i = number % rows * 2 + cluster_rank();
                 visit(i, number / rows);
                 number += block_count() / 2;
               });
  };

  const auto fetch = [&] {
    Value count = 0;  // Of steps so far, which gives the stage and its phase.
    for_each_tile([&](const Value& i, const Value& j) {
      for (const Value& step : range(steps)) {
        const Value stage = count % kStages;
        empty[stage].wait(count / kStages ^ 1);
        full[stage].arrive_expecting((kM + kN) * kK * 2);
        tma_load(a_stages[stage], a.tile({i, step}, {kM, kK}), full[stage]);
        tma_load(b_stages[stage], b.tile({step, j}, {kK, kN}), full[stage], {.multicast = true});
        count += 1;
      }
    });
  };

  const auto release = [&](const Value& count) {
    one_lane_per_warp([&] {
      for (int block : {0, 1}) empty[count % kStages].arrive_in(block, Handover::signal_only);
    });
  };

  const auto compute = [&] {
    Value count = 0;
    for_each_tile([&](const Value& i, const Value& j) {
      Accumulator sum({kM, kN});
      for (const Value& step : range(steps)) {
        const Value stage = count % kStages;
        full[stage].wait(count / kStages);
        wgmma_fence();
        wgmma(sum, a_stages[stage], b_stages[stage]);
        wgmma_commit();
        wgmma_wait(1);  // The step before has finished, so its stage is free.
        when(step > 0, [&] { release(count - 1); });
        count += 1;
      }
      wgmma_wait(0);
      when(steps > 0, [&] { release(count - 1); });

      for (int chunk = 0; chunk < kN / kChunk; ++chunk) {
        one_thread([] { tma_wait_read(1); });  // The store before last has left this buffer.
        sync_threads();
        store(chunks[chunk % 2], slice(sum.value(), 1, chunk * kChunk, kChunk));
        sync_threads();
        one_thread([&] {
          tma_store(c.tile({i, j * (kN / kChunk) + chunk}, {kM, kChunk}), chunks[chunk % 2]);
          tma_commit();
        });
      }
    });
    one_thread([] { tma_wait_read(0); });
  };

  specialize({{kComputeWarps, 232, compute}, {4, 40, [&] { one_thread(fetch); }}});
}
