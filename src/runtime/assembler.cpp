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

#include "support/diagnostics.h"

namespace smalt {
namespace {

namespace fs = std::filesystem;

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

/// Whether the program succeeded. No shell reads the words.
bool run_ptxas(std::vector<std::string> words, const std::string& log_path) {
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log_path.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail(ErrorCode::assembler_failure, {}, fmt::format("cannot run ptxas: {}", std::strerror(error)),
         "put ptxas on the PATH; it comes with the CUDA toolkit, and scripts/setup puts one in .venv/bin");
  }
  int status = 0;
  return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

bool is_blemish(const std::string& line) {
  const auto has = [&](std::string_view text) { return line.find(text) != std::string::npos; };
  if (has("bytes stack frame"))
    return !has(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads");
  return has("(C75") || line.starts_with("ptxas warning") || has("; warning") || has("warning :");
}

}  // namespace

Assembly assemble(std::string_view ptx, Target target) {
  constexpr size_t kMaxOutputBytes = size_t{1} << 30;
  const TemporaryFolder folder;
  write_files({{folder / "kernel.ptx", ptx}});
  const bool has_succeeded = run_ptxas({"ptxas", "-v", "-lineinfo", fmt::format("-arch={}", name_of(target)),
                                        folder / "kernel.ptx", "-o", folder / "kernel.cubin"},
                                       folder / "log");
  std::string report = read_file(folder / "log", kMaxOutputBytes);
  if (!has_succeeded) fail(ErrorCode::assembler_failure, {}, "ptxas failed:\n" + report);
  return {read_file(folder / "kernel.cubin", kMaxOutputBytes), std::move(report)};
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
