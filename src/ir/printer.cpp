#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "ir/ir.h"
#include "support/diagnostics.h"
#include "support/float_format.h"

namespace smalt::ir {
namespace {

class Printer {
 public:
  explicit Printer(const Function& function) : function_(function), numbers_(function.values.size(), -1) {}

  std::string print() {
    std::vector<std::string> arguments;
    for (size_t index = 0; index < function_.signature.size(); ++index) arguments.push_back(argument(index));
    text_ = fmt::format("kernel {} for {}\n  ({})\n", function_.name, name_of(function_.target),
                        fmt::join(arguments, ",\n   "));
    for (size_t index = 0; index < function_.shared_buffers.size(); ++index) {
      const SharedBuffer& buffer = function_.shared_buffers[index];
      text_ +=
          fmt::format("shared {}: {} bytes at {}, {}\n", index, buffer.bytes, buffer.offset, buffer.purpose);
    }
    for (const std::string& conversion : function_.conversions) text_ += "// " + conversion + "\n";
    if (!function_.setup.empty()) print("setup", function_.setup, 0);
    print("body", function_.body, 0);
    for (size_t index = 0; index < layouts_.size(); ++index) {
      text_ += fmt::format("#{} = {}\n", index, layouts_[index]);
    }
    return std::move(text_);
  }

 private:
  std::string argument(size_t index) const {
    const ArgumentType& type = function_.signature[index];
    std::string head = fmt::format("{}: {}", function_.argument_names[index], type.dtype);
    if (!type.is_tensor) return head;
    return fmt::format("{} rank({}) contiguous({}) alignment({}, {})", head, type.rank, type.contiguous_axis,
                       type.alignment, type.row_alignment);
  }

  /// Values are numbered as they appear, so the text does not show how many the passes discarded.
  std::string name(ValueId value) {
    const ValueInfo& info = function_[value];
    if (info.constant && is_float(info.type.dtype)) {
      return fmt::format("{:#}", static_cast<float>(decode_float(*info.constant, info.type.dtype)));
    }
    if (info.constant) return std::to_string(*info.constant);
    if (numbers_[value] < 0) numbers_[value] = next_number_++;
    return fmt::format("%{}", numbers_[value]);
  }

  std::string layout_name(const std::string& description) {
    const auto index = std::ranges::find(layouts_, description) - layouts_.begin();
    if (index == std::ssize(layouts_)) layouts_.push_back(description);
    return fmt::format(" #{}", index);
  }

  std::string memory(int argument) const {
    return argument == kShared ? "shared" : function_.argument_names[argument];
  }

  std::string view(const ViewForm& form) {
    std::string text =
        " of " + memory(form.argument) + (form.shared ? layout_name(to_string(*form.shared)) : "") + " along";
    for (const ViewAxis& axis : form.axes)
      text += axis.step == 1 ? fmt::format(" {}", axis.base_axis)
                             : fmt::format(" {}:{}", axis.base_axis, axis.step);
    return text;
  }

  std::string type(ValueId value) {
    constexpr std::array kStorage{"", "cell ", "view "};
    const ValueInfo& info = function_[value];
    std::string text = fmt::format("{}{}", kStorage.at(static_cast<int>(info.type.storage)), info.type.dtype);
    if (!info.type.is_scalar()) text += fmt::format("[{}]", fmt::join(info.type.shape, ", "));
    if (info.layout) text += layout_name(to_string(*info.layout));
    if (info.view) text += view(*info.view);
    return text;
  }

  std::string text_of(const Parameter& parameter) const {
    const std::string& owner = function_.argument_names[parameter.argument];
    switch (parameter.kind) {
      using enum Parameter::Kind;
      case scalar: return owner;
      case address: return fmt::format("address of {}", owner);
      case extent: return fmt::format("extent {} of {}", parameter.axis, owner);
      case byte_stride: return fmt::format("byte stride {} of {}", parameter.axis, owner);
      case tile_count:
        return fmt::format("tiles of {} along {} of {}", parameter.tile_size, parameter.axis, owner);
      case tensor_map: break;
    }
    return fmt::format("tensor map of {}, box {}, swizzle {}", owner, shape_text(parameter.box),
                       parameter.swizzle_bytes);
  }

  static std::string text_of(std::monostate /*none*/) { return {}; }
  static std::string text_of(int64_t number) { return std::to_string(number); }
  static std::string text_of(const Shape& numbers) { return fmt::format("{}", fmt::join(numbers, ", ")); }
  static std::string text_of(const std::string& text) { return fmt::format("{:?}", text); }
  static std::string text_of(const Warps& warps) {
    return fmt::format("{} warps from {}, {} registers", warps.count, warps.first, warps.registers);
  }
  static std::string text_of(const Fold& fold) {
    return fmt::format("{} along {}", info(fold.combine).name, fold.axis);
  }
  static std::string text_of(const Pin& pin) { return to_string(*pin.layout); }
  static std::string text_of(const Fetch& fetch) {
    return fmt::format("ring {}, multicast {:#b}", fetch.ring, fetch.multicast_views);
  }
  static std::string text_of(const Tma& tma) {
    return tma.multicast_mask == 0 ? "" : fmt::format("multicast {:#b}", tma.multicast_mask);
  }
  std::string text_of(const Access& access) const { return memory(access.argument); }

  static std::string text_of(const TensorAccess& access) {
    return fmt::format("{} in a cell", access.memory.packing);
  }
  static std::string text_of(const Tcgen05Form& form) { return fmt::format("{} x {}", form.a, form.b); }
  static std::string text_of(const Tcgen05Kind& kind) { return kind.name; }

  static std::string text_of(const WgmmaForm& form) {
    return fmt::format("{}{} x {}{}, {} columns at {}{}", form.a, form.is_a_transposed ? " transposed" : "",
                       form.b, form.is_b_transposed ? " transposed" : "", form.columns, text_of(form.origin),
                       form.overwrites ? ", overwrites" : "");
  }

  void print(const std::string& head, const Region& region, int depth) {
    text_ += head + " {\n";
    for (const Operation& operation : region) print(operation, depth + 1);
    text_ += std::string(2 * depth, ' ') + "}\n";
  }

  void print(const Operation& operation, int depth) {
    std::string line(2 * depth, ' ');
    if (operation.result != kNoValue)
      line += fmt::format("{}: {} = ", name(operation.result), type(operation.result));
    if (operation.role != Role::compute && info(operation.op).kind == OpKind::effect)
      line += operation.role == Role::loader ? "loader." : "issuer.";
    line += info(operation.op).name;
    for (size_t index = 0; index < operation.operands.size(); ++index) {
      line += (index == 0 ? " " : ", ") + name(operation.operands[index]);
    }
    const std::string text =
        std::visit([this](const auto& held) { return this->text_of(held); }, operation.attribute);
    if (!text.empty()) line += " {" + text + "}";
    if (info(operation.op).kind == OpKind::control) return print(line, operation.body, depth);
    if (operation.where.file != nullptr) {
      line += fmt::format("  // {}:{}", std::filesystem::path(operation.where.file).filename().string(),
                          operation.where.line);
    }
    text_ += line + '\n';
  }

  const Function& function_;
  std::vector<int> numbers_;
  int next_number_ = 0;
  std::vector<std::string> layouts_;
  std::string text_;
};

}  // namespace

std::string to_string(const Function& function) { return Printer(function).print(); }

}  // namespace smalt::ir
