#include "runtime/cuda_driver.h"

#include <dlfcn.h>

#include "support/diagnostics.h"

namespace smalt::runtime::cuda {
namespace {

void* open_library() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) fail(ErrorCode::device_failure, {}, fmt::format("no CUDA driver: {}", dlerror()));
  return library;
}

std::string error_text(const char* lookup, Result result) {
  const char* text = nullptr;
  const auto call = reinterpret_cast<Result (*)(Result, const char**)>(find_symbol(lookup));
  return call(result, &text) == kSuccess ? text : fmt::format("error {}", result);
}

}  // namespace

void* find_symbol(const char* symbol) {
  static void* const library = open_library();
  void* address = dlsym(library, symbol);
  if (address == nullptr) {
    fail(ErrorCode::device_failure, {}, fmt::format("the CUDA driver is too old: it lacks {}", symbol),
         "install a driver for CUDA 12.4 or later");
  }
  return address;
}

void fail_call(const char* symbol, Result result, std::string_view detail) {
  const std::string message =
      fmt::format("{} failed with {} ({}){}{}", symbol, error_text("cuGetErrorName", result),
                  error_text("cuGetErrorString", result), detail.empty() ? "" : ": ", detail);
  constexpr std::pair<Result, FaultKind> kKernelFaults[] = {
      {700, FaultKind::out_of_bounds}, {702, FaultKind::deadlock}, {710, FaultKind::illegal},
      {714, FaultKind::illegal},       {715, FaultKind::illegal},  {716, FaultKind::misaligned},
      {717, FaultKind::illegal},       {718, FaultKind::illegal},  {719, FaultKind::illegal}};
  for (const auto& [code, kind] : kKernelFaults) {
    if (code == result)
      throw Fault(kind, {}, message, "run the kernel on the emulator, which names the line");
  }
  fail(ErrorCode::device_failure, {}, message);
}

const Driver& driver() {
  static const Driver loaded = [] {
    const Driver calls;
    calls.init(0);
    return calls;
  }();
  return loaded;
}

}  // namespace smalt::runtime::cuda
