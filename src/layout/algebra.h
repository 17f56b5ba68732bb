#pragma once

// The layouts in which an operation on shapes moves no data between threads.

#include <smalt/layout.h>

#include <optional>

namespace smalt::layout {

/// How many numbers the digits can write.
int count_of(const Digits& digits);

/// The position that `number` stands for in a tile of this rank.
Shape position_of(const Digits& digits, int number, size_t rank);

/// Splits the least significant `extent` values off the first digit, if they divide it.
std::optional<Digit> take_digit(Digits& digits, int extent);

/// The bits that may be set in a sum of a number with `bits` and `step` times a position of the digits along
/// `axis`.
int64_t possible_bits(const Digits& digits, int axis, int64_t step = 1, int64_t bits = 0);

/// The digits of the lane within a warp, and those of the warp.
std::pair<Digits, Digits> lanes_and_warps(const Layout& layout);

/// How many elements lie side by side along `axis` in one access by a warp.
int run_length(const Layout& layout, int axis);
/// The same registers in another order, with those that are neighbours along `axis` first.
Layout neighbours_first(const Layout& layout, int axis);
/// With twice the run along `axis`, by trading a bit of the register's number for one of the lane's.
std::optional<Layout> with_longer_runs(const Layout& layout, int axis);

/// For a tile of `shape` whose axis `kept[i]` is `layout`'s axis i, where that is not negative. Such a tile
/// broadcasts to `layout`, and is what is left of reducing it.
Layout project(const Layout& layout, const Shape& shape, const Shape& kept);

/// For the part of `shape` at `origin`. Empty when threads would have to exchange elements.
std::optional<Layout> crop(const Layout& layout, const Shape& origin, const Shape& shape);

/// For `count` such tiles in a row along `axis`.
std::optional<Layout> repeat(const Layout& layout, int axis, int count);

/// For the same elements, in row-major order, under another shape. Each keeps its register.
std::optional<Layout> reshape(const Layout& layout, const Shape& shape);

/// For each element cut into `parts` along `axis`, and for the reverse.
Layout split_elements(const Layout& layout, int axis, int parts);
std::optional<Layout> join_elements(const Layout& layout, int axis, int parts);

/// What a reduction within each warp leaves: along `axis`, one element for each warp that shares it.
Layout partial_results(const Layout& layout, int axis);

/// A layout in which each warp holds whole lines along `axis`.
Layout within_warps(const Layout& layout, int axis);
/// A layout in which each warp holds one unbroken stretch along `axis`.
Layout warps_outermost(const Layout& layout, int axis);
bool crosses_warps(const Layout& layout, int axis);

/// A layout in which no two threads hold the same element; the spare ones overhang.
Layout without_copies(const Layout& layout);

}  // namespace smalt::layout
