// Decodes any text as PTX and runs its last kernel briefly. An `Error` is a right answer.

#include <smalt/error.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <vector>

#include "emulator/emulator.h"
#include "emulator/syntax/module.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace smalt::emulator {
namespace {

constexpr uint32_t kBufferBytes = 16 << 10;

/// On the heap, where the address sanitizer guards both ends.
struct alignas(256) Storage {
  std::array<std::byte, kBufferBytes> bytes{};
};

Dim3 extents_of(const syntax::Function& kernel, std::string_view directive, const Dim3& fallback) {
  const auto found = kernel.directives.find(directive);
  if (found == kernel.directives.end()) return fallback;
  Dim3 extents{1, 1, 1};
  std::copy_n(found->second.begin(), std::min(found->second.size(), extents.size()), extents.begin());
  return extents;
}

/// Guesses from its size whether each parameter is a count, a pointer or a tensor map.
std::vector<std::byte> make_parameters(const Program& program, std::span<const Buffer> buffers) {
  constexpr uint32_t kCount = 64;
  const TensorMap map = encode_tensor_map({.address = reinterpret_cast<uint64_t>(buffers[0].data),
                                           .dtype = DType::i32,
                                           .rank = 1,
                                           .extents = {kBufferBytes / sizeof(int32_t)},
                                           .byte_strides = {sizeof(int32_t)},
                                           .box = {kCount}});
  std::vector<std::byte> block;
  size_t pointers = 0;
  for (const ParameterSlot& slot : program.parameters()) {
    block.resize(slot.offset + slot.size);
    const auto put = [&](const auto& value) { std::memcpy(&block[slot.offset], &value, sizeof(value)); };
    if (slot.size >= sizeof(map)) {
      put(map);
    } else if (slot.size >= sizeof(uint64_t)) {
      put(reinterpret_cast<uint64_t>(buffers[pointers++ % buffers.size()].data));
    } else if (slot.size >= sizeof(kCount)) {
      put(kCount);
    }
  }
  return block;
}

void run(std::string_view ptx) {
  const syntax::Module module = syntax::parse(ptx, "fuzz.ptx");
  const auto kernel = std::find_if(module.functions.rbegin(), module.functions.rend(),
                                   [](const syntax::Function& function) { return function.is_entry; });
  if (kernel == module.functions.rend()) return;
  const Program program(ptx, kernel->name, "fuzz.ptx");

  // The length chooses the options, so that the input stays plain PTX.
  const auto is_chosen = [&](int bit) { return (ptx.size() >> bit & 1) != 0; };
  EmulatorOptions options{.sm_count = 16, .threads = 1, .check = is_chosen(0), .max_loop_iterations = 1000};
  options.on_print = [](const std::string& /*text*/) {};
  if (is_chosen(1)) options.on_profile = [](const std::vector<LineProfile>& /*lines*/) {};
  const Dim3 cluster = extents_of(*kernel, "reqnctapercluster", {is_chosen(2) ? 2U : 1U, 1, 1});
  const Dim3 block = extents_of(*kernel, "maxntid", {is_chosen(3) ? 128U : 32U, 1, 1});
  const LaunchShape shape{cluster, extents_of(*kernel, "reqntid", block), cluster, 2 * kBufferBytes};

  const auto data = std::make_unique<Storage>();
  const auto blank = std::make_unique<Storage>();
  const std::array<Buffer, 2> buffers{{{"data", data->bytes.data(), kBufferBytes},
                                       {"blank", blank->bytes.data(), kBufferBytes, true, false}}};
  program.run(shape, make_parameters(program, buffers), buffers, options);
}

/// Replaces a name, modifier or number by another of the text or by an extreme value. Unlike most changes of
/// bytes, that often gets past the parser.
std::string with_a_word_replaced(std::string text, unsigned seed) {
  constexpr std::string_view kSeparators = " \t\n,;.+[]{}()<>@|";
  constexpr auto kExtremes = std::to_array<std::string_view>({"_", "0", "1", "3", "-1", "32", "64", "255",
                                                              "1024", "65536", "0x7fffffff", "0x80000000",
                                                              "0x7fffffffffffffff", "0x8000000000000000"});
  std::minstd_rand random(seed);
  const auto pick_word = [&] {
    const size_t start = text.find_last_of(kSeparators, random() % text.size()) + 1;
    return std::string_view(text).substr(start, text.find_first_of(kSeparators, start) - start);
  };
  const std::string_view old = pick_word();
  const std::string word(random() % 2 == 0 ? pick_word() : kExtremes[random() % kExtremes.size()]);
  text.replace(old.data() - text.data(), old.size(), word);
  return text;
}

}  // namespace
}  // namespace smalt::emulator

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  if (size == 0 || seed % 4 == 0) return LLVMFuzzerMutate(data, size, max_size);
  const std::string text = smalt::emulator::with_a_word_replaced({data, data + size}, seed);
  return text.copy(reinterpret_cast<char*>(data), max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    smalt::emulator::run({reinterpret_cast<const char*>(data), size});
  } catch (const smalt::Error& error) {
    if (error.code() == smalt::ErrorCode::internal) throw;
  }
  return 0;
}
