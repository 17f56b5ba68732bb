#pragma once

#include <smalt/smalt.h>

/// c = gelu(a b + bias), in the tile language.
inline void matmul_gelu(smalt::Ref a, smalt::Ref b, smalt::Ref bias, smalt::Ref c) {
  using namespace smalt;
  for (auto [i, j] : tiles(c, {128, 256})) {
    Accumulator acc({128, 256}, f32);
    for (auto [x, y] : pipeline({a.tile_row(i, {128, 64}), b.tile_column(j, {64, 256})})) mma(acc, x, y);
    store(c.tile({i, j}, {128, 256}), gelu(acc.value() + load(bias.tile({j}, {256}))));
  }
}
