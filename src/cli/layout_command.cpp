#include <smalt/drawing.h>
#include <smalt/dtype.h>
#include <smalt/files.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <map>

#include "cli/commands.h"
#include "cli/problem_options.h"

namespace smalt::cli {
namespace {

struct LayoutOptions {
  std::string kind;
  std::string shape;
  std::string dtype = "bf16";
  int warps = 1;
  std::optional<int> swizzle;
  bool is_column_major = false;
  bool is_svg = false;
  std::string output;
};

Drawing drawing_for(const LayoutOptions& options) {
  const int bits = bit_size(parse_dtype(options.dtype).value_or(bf16));
  const int64_t rows = 16 * options.warps;
  const std::map<std::string, Shape> smallest{
      {"accumulator", {rows, 8}}, {"mma-left", {rows, 256 / bits}}, {"mma-right", {256 / bits, 8}}};
  const Shape shape = !options.shape.empty() ? parse_sizes("--shape", options.shape, "ROWSxCOLUMNS")
                      : smallest.contains(options.kind) ? smallest.at(options.kind)
                                                        : Shape{8, 1024 / bits};
  const int contiguous_axis = options.is_column_major ? 0 : 1;
  const auto memory = [&] {
    if (bits < 8) throw CLI::ValidationError("--dtype", "shared memory holds whole bytes; draw it as u8");
    return SharedLayout::swizzled(shape, contiguous_axis, bits / 8, options.swizzle.value_or(128));
  };
  if (options.kind == "swizzle") return draw(memory());
  const Layout layout = options.kind == "accumulator" ? Layout::accumulator(shape, options.warps)
                        : options.kind == "blocked"
                            ? Layout::blocked(shape, contiguous_axis, 128 / bits, options.warps)
                            : (options.kind == "mma-left" ? Layout::mma_left : Layout::mma_right)(
                                  shape, bits, options.warps, 1);
  return options.swizzle ? draw(layout, memory()) : draw(layout);
}

void show_layout(const LayoutOptions& options) {
  const Drawing drawing = drawing_for(options);
  const bool is_svg = options.is_svg || options.output.ends_with(".svg");
  const std::string text =
      is_svg ? to_svg(drawing) : to_text(drawing, options.output.empty() && isatty(STDOUT_FILENO) != 0);
  write_output(options.output, text);
}

}  // namespace

void add_layout_command(CLI::App& app) {
  const auto options = std::make_shared<LayoutOptions>();
  CLI::App* command = app.add_subcommand("layout", "Draw which thread holds each element, or which bank");
  command->add_option("KIND", options->kind, "A layout in registers, or swizzle for one in shared memory")
      ->required()
      ->check(CLI::IsMember({"accumulator", "mma-left", "mma-right", "blocked", "swizzle"}));
  command->add_option("--shape", options->shape, "By default one fragment, or 8 lines of 128 bytes")
      ->type_name("ROWSxCOLUMNS");
  command->add_option("--dtype", options->dtype, "Of the elements")
      ->capture_default_str()
      ->check([](const std::string& name) {
        return parse_dtype(name) ? "" : "there is no dtype '" + name + "'";
      });
  command->add_option("--warps", options->warps, "Stacked down the rows")
      ->check(CLI::Range(1, 32))
      ->capture_default_str();
  command
      ->add_option("--swizzle", options->swizzle,
                   "In bytes. With a layout in registers, shows the bank conflicts of loading it")
      ->check(CLI::IsMember({0, 32, 64, 128}));
  command->add_flag("--column-major", options->is_column_major, "Memory runs down the columns");
  command->add_flag("--svg", options->is_svg, "Write SVG, as is done for a file named *.svg");
  command->add_option("-o,--output", options->output, "The file to write (default: standard output)");
  command->callback([options] { show_layout(*options); });
}

}  // namespace smalt::cli
