#include <smalt/drawing.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "layout/algebra.h"
#include "layout/fragments.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"
#include "support/target_limits.h"

namespace smalt {
namespace {

constexpr int kBanks = 32;
constexpr int kBankBytes = 4;
constexpr int kColors = 8;

template <typename MakeCell>
Drawing tabulate(const Shape& shape, std::vector<std::string> caption, MakeCell make_cell) {
  constexpr int64_t kMostCells = 1 << 16;
  if (shape.empty() || shape.size() > 2 || element_count(shape) > kMostCells) {
    fail(ErrorCode::limit_exceeded, {},
         fmt::format("a drawing has 1 or 2 axes and at most {} elements, not {}", kMostCells,
                     shape_text(shape)),
         "draw a smaller tile; the pattern repeats");
  }
  Drawing drawing{std::move(caption), shape.back()};
  for (int64_t index = 0; index < element_count(shape); ++index)
    drawing.cells.push_back(
        make_cell(shape.size() == 1 ? Shape{index} : Shape{index / shape[1], index % shape[1]}));
  return drawing;
}

int bank_at(const SharedLayout& memory, const Shape& position) {
  return static_cast<int>(memory.swizzle(memory.offset_of(position)) / kBankBytes % kBanks);
}

/// Shared memory serves 128 bytes' worth of lanes at a time, with a pass for each distinct word in one bank.
class Loads {
 public:
  Loads(const Layout& layout, const SharedLayout& memory) : memory_(memory) {
    if (layout.shape() != memory.shape) {
      fail(ErrorCode::shape_mismatch, {},
           fmt::format("the layout is of {}, but the buffer is {}", shape_text(layout.shape()),
                       shape_text(memory.shape)),
           "give them one shape");
    }
    const int most = static_cast<int>(power_of_two_factor(memory.panel_bytes, 16)) / memory.element_bytes;
    const auto matrices = most * memory.element_bytes == 16
                              ? layout::matrix_access(layout, memory.element_bytes, memory.contiguous_axis)
                              : std::nullopt;
    width_ = matrices ? most : layout.vector_width(memory.contiguous_axis, most);
    instruction = matrices ? "ldmatrix" : fmt::format("loads of {} bytes", width_ * memory.element_bytes);
    Digits starts = matrices ? matrices->instructions : layout.registers();
    if (!matrices && width_ > 1) layout::take_digit(starts, width_);
    const int lanes = std::min(kWarpSize, kBanks * kBankBytes / (width_ * memory.element_bytes));
    for (int start = 0; start < layout::count_of(starts); ++start) {
      for (int first = 0; first < layout.thread_count(); first += lanes) {
        serve(layout::position_of(starts, start, memory.shape.size()),
              matrices ? matrices->threads : layout.threads(), first, lanes);
      }
    }
  }

  std::string instruction;
  int degree = 1;
  std::set<Shape> conflicting;

 private:
  void serve(const Shape& start, const Digits& threads, int first, int lanes) {
    std::map<int, std::map<int64_t, std::vector<Shape>>> banks;  // The positions in each word of each.
    for (int thread = first; thread < first + lanes; ++thread) {
      Shape position = layout::position_of(threads, thread, start.size());
      std::ranges::transform(position, start, position.begin(), std::plus());
      if (!std::ranges::equal(position, memory_.shape, std::less())) continue;
      for (int element = 0; element < width_; ++element, ++position[memory_.contiguous_axis]) {
        banks[bank_at(memory_, position)][memory_.swizzle(memory_.offset_of(position)) / kBankBytes]
            .push_back(position);
      }
    }
    for (const auto& [bank, words] : banks) {
      degree = std::max(degree, static_cast<int>(words.size()));
      for (const auto& [word, positions] : words) {
        if (words.size() > 1) conflicting.insert(positions.begin(), positions.end());
      }
    }
  }

  const SharedLayout& memory_;
  int width_ = 1;
};

std::string heading(const Layout& layout) {
  return fmt::format("{} {}", shape_text(layout.shape()), to_string(layout));
}

size_t label_width(const Drawing& drawing) {
  return std::ranges::max(drawing.cells, {}, [](const Drawing::Cell& cell) { return cell.label.size(); })
      .label.size();
}

std::string escaped_for_xml(std::string_view text) {
  std::string escaped;
  for (const char letter : text)
    escaped += letter == '&'   ? "&amp;"
               : letter == '<' ? "&lt;"
               : letter == '>' ? "&gt;"
                               : std::string(1, letter);
  return escaped;
}

}  // namespace

Drawing draw(const Layout& layout) {
  int copies = 1;
  for (const Digit& digit : layout.threads()) copies *= digit.axis == Digit::kReplicated ? digit.extent : 1;
  return tabulate(
      layout.shape(),
      {heading(layout),
       "Each cell is thread:register" +
           (copies > 1 ? fmt::format(", for the first of the {} threads that hold it.", copies) : ".")},
      [&](const Shape& position) {
        const int thread = layout.thread_at(position);
        return Drawing::Cell{fmt::format("{}:{}", thread, layout.register_at(position)), thread % kColors};
      });
}

Drawing draw(const SharedLayout& layout) {
  return tabulate(layout.shape, {to_string(layout), "Each cell is a bank."}, [&](const Shape& position) {
    const int bank = bank_at(layout, position);
    return Drawing::Cell{std::to_string(bank), bank * kColors / kBanks};
  });
}

Drawing draw(const Layout& layout, const SharedLayout& memory) {
  draw(layout);  // Checks the size before the work.
  const Loads loads(layout, memory);
  const std::string verdict = loads.degree == 1
                                  ? "no bank conflict."
                                  : fmt::format("{}-way bank conflicts, marked with *.", loads.degree);
  return tabulate(layout.shape(),
                  {heading(layout), "from " + to_string(memory),
                   fmt::format("Each cell is thread/bank. With {}: {}", loads.instruction, verdict)},
                  [&](const Shape& position) {
                    const int bank = bank_at(memory, position);
                    return Drawing::Cell{fmt::format("{}/{}", layout.thread_at(position), bank),
                                         bank * kColors / kBanks, loads.conflicting.contains(position)};
                  });
}

int bank_conflict_degree(const Layout& layout, const SharedLayout& memory) {
  return Loads(layout, memory).degree;
}

std::string to_text(const Drawing& drawing, bool has_color) {
  constexpr std::array kBackgrounds{153, 157, 229, 217, 183, 159, 223, 252};
  const size_t width = label_width(drawing);
  std::string text;
  for (const std::string& line : drawing.caption) text += line + '\n';
  text += "     ";
  for (int64_t column = 0; column < drawing.columns; ++column) text += fmt::format("{:>{}} ", column, width);
  for (int64_t index = 0; index < std::ssize(drawing.cells); ++index) {
    const Drawing::Cell& cell = drawing.cells[index];
    if (index % drawing.columns == 0) text += fmt::format("\n{:>4} ", index / drawing.columns);
    const std::string label = fmt::format("{:>{}}{}", cell.label, width, cell.has_conflict ? '*' : ' ');
    text += has_color ? fmt::format("\033[30;48;5;{}m{}\033[0m", kBackgrounds.at(cell.color), label) : label;
  }
  return text + '\n';
}

std::string to_svg(const Drawing& drawing) {
  constexpr std::array kFills{"#afd7ff", "#afffaf", "#ffffaf", "#ffafaf",
                              "#d7afff", "#afffff", "#ffd7af", "#d0d0d0"};
  constexpr int kLetter = 7;
  constexpr int kLine = 18;
  const auto width = static_cast<int64_t>(label_width(drawing) + 2) * kLetter;
  const int64_t top = (std::ssize(drawing.caption) + 1) * kLine;
  const int64_t left = 5 * kLetter;
  int64_t right = left + drawing.columns * width;
  std::string body;
  const auto write = [&](int64_t x, int64_t y, std::string_view anchor, std::string_view text) {
    body += fmt::format("<text x=\"{}\" y=\"{}\" text-anchor=\"{}\">{}</text>\n", x, y + 13, anchor,
                        escaped_for_xml(text));
  };
  for (int64_t line = 0; line < std::ssize(drawing.caption); ++line) {
    write(2, line * kLine, "start", drawing.caption[line]);
    right = std::max(right, std::ssize(drawing.caption[line]) * kLetter);
  }
  for (int64_t index = 0; index < std::ssize(drawing.cells); ++index) {
    const Drawing::Cell& cell = drawing.cells[index];
    const int64_t x = left + index % drawing.columns * width;
    const int64_t y = top + index / drawing.columns * kLine;
    if (y == top) write(x + width / 2, y - kLine, "middle", std::to_string(index));
    if (x == left) write(x - kLetter, y, "end", std::to_string(index / drawing.columns));
    body +=
        fmt::format("<rect x=\"{}\" y=\"{}\" width=\"{}\" height=\"{}\" fill=\"{}\" stroke=\"{}\"/>\n", x, y,
                    width - 1, kLine - 1, kFills.at(cell.color), cell.has_conflict ? "#d00000" : "none");
    write(x + width / 2, y, "middle", cell.label + (cell.has_conflict ? "*" : ""));
  }
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{}\" font-family=\"monospace\" "
      "font-size=\"11\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
      right + 2, top + std::ssize(drawing.cells) / drawing.columns * kLine + 2, body);
}

}  // namespace smalt
