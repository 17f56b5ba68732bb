#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string>

#include "emulator/instructions/printing.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

/// Formats one lane's `vprintf`. The host's `snprintf` only ever sees conversions that were checked here.
class Printer {
 public:
  Printer(Warp& warp, int lane, const PrintCall& call)
      : warp_(warp),
        lane_(lane),
        format_(read_string(read<uint64_t>(kLocalWindow + call.format))),
        arguments_(read<uint64_t>(kLocalWindow + call.arguments)) {}

  std::string text() {
    std::string text;
    for (size_t position = 0; position < format_.size();) {
      const size_t start = std::min(format_.find('%', position), format_.size());
      const size_t last = format_.find_first_not_of("-+ #0123456789.hlzjt", start + 1);
      text.append(format_, position, start - position);
      if (last == std::string::npos) break;
      text += convert(format_.substr(start, last - start), format_[last]);
      position = last + 1;
    }
    return text;
  }

  uint32_t argument_count = 0;

 private:
  template <typename T>
  T read(uint64_t generic) {
    const Place place = locate(warp_, lane_, generic, Space::generic, {sizeof(T), sizeof(T)});
    T value;
    std::memcpy(&value, place.data() + (place.region->is_local() ? lane_ * place.region->size : 0),
                sizeof(T));
    return value;
  }

  std::string read_string(uint64_t generic) {
    std::string text;
    while (const char next = read<char>(generic++)) text += next;
    return text;
  }

  template <typename T>
  T next_argument() {
    ++argument_count;
    arguments_ += -arguments_ % sizeof(T) + sizeof(T);
    return read<T>(arguments_ - sizeof(T));
  }

  template <typename T>
  static std::string format_one(const std::string& conversion, T value) {
    std::array<char, 1024> text{};
    std::snprintf(text.data(), text.size(), conversion.c_str(), value);
    return text.data();
  }

  /// `flags` is all from the percent sign up to the conversion's letter.
  std::string convert(std::string flags, char letter) {
    constexpr size_t kLongestFlags = 8;
    const bool is_wide = flags.find_first_of("lzjt") != std::string::npos;
    std::erase_if(flags, [&](char flag) { return std::strchr(is_wide ? "hlzjt" : "", flag) != nullptr; });
    if (letter == '%') return "%";
    if (flags.size() > kLongestFlags) flags = "%";
    if (std::strchr("diouxX", letter) != nullptr && is_wide) {
      return format_one(flags + "ll" + letter, next_argument<long long>());
    }
    if (std::strchr("diouxXc", letter) != nullptr) return format_one(flags + letter, next_argument<int>());
    if (std::strchr("eEfFgGaA", letter) != nullptr)
      return format_one(flags + letter, next_argument<double>());
    if (letter == 's') return format_one(flags + letter, read_string(next_argument<uint64_t>()).c_str());
    if (letter == 'p') return format_one("0x%llx", next_argument<long long>());
    return flags + letter;
  }

  Warp& warp_;
  int lane_;
  std::string format_;
  uint64_t arguments_;
};

}  // namespace

void PrintCall::operator()(Warp& warp, LaneMask lanes) const {
  for (int lane : each_bit(lanes)) {
    Printer printer(warp, lane, *this);
    warp.launch.print(printer.text());
    const size_t position = lane * warp.local_region.size + result;
    std::memcpy(warp.local_region.data + position, &printer.argument_count, sizeof(uint32_t));
    if (warp.is_checked) std::fill_n(&warp.local_is_defined[position], sizeof(uint32_t), 1);
  }
}

}  // namespace smalt::emulator
