#pragma once

// Pictures of layouts of one or two axes.

#include <smalt/layout.h>

#include <string>
#include <vector>

namespace smalt {

/// A table with a cell for each element.
struct Drawing {
  struct Cell {
    std::string label;
    int color = 0;  ///< From 0 to 7.
    bool has_conflict = false;
  };

  std::vector<std::string> caption;
  int64_t columns = 0;
  std::vector<Cell> cells;  ///< Row by row.
};

/// Which thread holds each element, and in which register.
Drawing draw(const Layout& layout);
/// The bank in which each element starts.
Drawing draw(const SharedLayout& layout);
/// Threads and banks, with the elements whose loads in `layout` from such a buffer conflict.
Drawing draw(const Layout& layout, const SharedLayout& memory);

/// How many passes the slowest part of loading a tile from a buffer takes: 1 if there is no bank conflict.
int bank_conflict_degree(const Layout& layout, const SharedLayout& memory);

/// `has_color` adds ANSI colours.
std::string to_text(const Drawing& drawing, bool has_color = false);
std::string to_svg(const Drawing& drawing);

}  // namespace smalt
