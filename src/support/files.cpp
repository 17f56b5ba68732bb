#include <smalt/files.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "support/diagnostics.h"

namespace smalt {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_on(const std::string& path, std::string_view action, std::string_view reason) {
  throw Error(ErrorCode::file_failure, path, fmt::format("cannot {} the file: {}", action, reason));
}

/// With the permissions of the file that it will replace, if there is one, before it has any contents.
void write_whole(const fs::path& destination, const OutputFile& file, fs::file_status replaced = {}) {
  std::ofstream stream(destination, std::ios::binary);
  std::error_code error;
  if (stream && fs::exists(replaced))
    fs::permissions(destination, replaced.permissions() & fs::perms::all, error);
  if (error) fail_on(file.path, "write", error.message());
  stream.write(file.contents.data(), static_cast<std::streamsize>(file.contents.size()));
  stream.close();
  if (!stream) fail_on(file.path, "write", std::strerror(errno));
}

/// Finished copies that wait beside their destinations, and are removed unless published.
class Drafts {
 public:
  Drafts() = default;
  Drafts(const Drafts&) = delete;
  Drafts& operator=(const Drafts&) = delete;
  ~Drafts() {
    std::error_code ignored;
    for (const auto& [draft, destination] : drafts_) fs::remove(draft, ignored);
  }

  void add(const OutputFile& file, fs::file_status replaced) {
    static std::atomic<int> serial;
    std::error_code error;
    const fs::path destination = fs::weakly_canonical(fs::absolute(file.path, error), error);
    if (error) fail_on(file.path, "write", error.message());
    drafts_.emplace_back(destination.parent_path() / fmt::format(".smalt-{}-{}", getpid(), serial++),
                         destination);
    write_whole(drafts_.back().first, file, replaced);
  }

  void publish() {
    for (const auto& [draft, destination] : drafts_) {
      std::error_code error;
      fs::rename(draft, destination, error);
      if (error) fail_on(destination, "write", error.message());
    }
  }

 private:
  std::vector<std::pair<fs::path, fs::path>> drafts_;
};

}  // namespace

std::string read_file(const std::string& path, size_t max_bytes) {
  std::ifstream stream(path, std::ios::binary);
  std::string contents;
  std::array<char, 1 << 16> chunk;
  while (stream && contents.size() <= max_bytes) {
    stream.read(chunk.data(), chunk.size());
    contents.append(chunk.data(), stream.gcount());
  }
  if (contents.size() > max_bytes) fail_on(path, "read", fmt::format("it has more than {} bytes", max_bytes));
  if (!stream.eof()) fail_on(path, "read", std::strerror(errno));
  return contents;
}

void write_files(const std::vector<OutputFile>& files) {
  Drafts drafts;
  for (const OutputFile& file : files) {
    std::error_code absent;
    const fs::file_status status = fs::status(file.path, absent);
    // Renaming over a pipe or /dev/null would replace it.
    if (fs::exists(status) && !fs::is_regular_file(status)) {
      write_whole(file.path, file);
    } else {
      drafts.add(file, status);
    }
  }
  drafts.publish();
}

}  // namespace smalt
