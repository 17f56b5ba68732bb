#include <fcntl.h>
#include <smalt/assembler.h>
#include <smalt/files.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "runtime/disk_cache.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxOutputBytes = size_t{1} << 30;

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(fs::temp_directory_path() / "smalt-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) {
      throw Error(ErrorCode::file_failure, path_,
                  fmt::format("cannot make the folder: {}", std::strerror(errno)));
    }
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  std::string operator/(const char* name) const { return fs::path(path_) / name; }

 private:
  std::string path_;
};

/// Returns what it printed. No shell reads the words.
std::string run_ptxas(std::vector<std::string> words, const TemporaryFolder& folder) {
  const std::string log_path = folder / "log";
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                   0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail(ErrorCode::assembler_failure, {}, fmt::format("cannot run ptxas: {}", std::strerror(error)),
         "put ptxas on the PATH; it comes with the CUDA toolkit, and with the Python package "
         "nvidia-cuda-nvcc");
  }
  int status = 0;
  const bool has_succeeded = TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
  std::string log = read_file(log_path, kMaxOutputBytes);
  if (!has_succeeded) fail(ErrorCode::assembler_failure, {}, "ptxas failed:\n" + log);
  return log;
}

bool is_blemish(const std::string& line) {
  const auto has = [&](std::string_view text) { return line.find(text) != std::string::npos; };
  if (has("bytes stack frame"))
    return !has(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads");
  return has("(C75") || line.starts_with("ptxas warning") || has("; warning") || has("warning :");
}

}  // namespace

Assembly assemble(std::string_view ptx, Target target) {
  const TemporaryFolder folder;
  const std::string architecture = fmt::format("-arch={}", name_of(target));
  const std::string key =
      fmt::format("{}{}\n{}", run_ptxas({"ptxas", "--version"}, folder), architecture, ptx);
  const std::string both = runtime::cached_on_disk(key, [&] {
    write_files({{folder / "kernel.ptx", ptx}});
    const std::string report = run_ptxas(
        {"ptxas", "-v", "-lineinfo", architecture, folder / "kernel.ptx", "-o", folder / "kernel.cubin"},
        folder);
    return report + '\0' + read_file(folder / "kernel.cubin", kMaxOutputBytes);
  });
  const size_t end = both.find('\0');
  return {both.substr(end + 1), both.substr(0, end)};
}

std::vector<std::string> blemishes_in(std::string_view report) {
  std::vector<std::string> blemishes;
  std::istringstream lines{std::string(report)};
  for (std::string line; std::getline(lines, line);) {
    if (is_blemish(line)) blemishes.push_back(line);
  }
  return blemishes;
}

}  // namespace smalt
