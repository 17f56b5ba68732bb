#include "runtime/disk_cache.h"

#include <smalt/files.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "support/diagnostics.h"

namespace smalt::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".smalt-entry";
constexpr size_t kDigestLength = 32;

std::string digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Empty when the user has no home.
fs::path cache_folder() {
  if (const fs::path chosen = variable("SMALT_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const fs::path caches = variable("XDG_CACHE_HOME"); !caches.empty()) return caches / "smalt";
  const fs::path home = variable("HOME");
  return home.empty() ? home : home / ".cache/smalt";
}

size_t most_bytes() {
  const std::string_view text = variable("SMALT_CACHE_MIB");
  uint32_t mebibytes = 256;
  if (const auto [end, error] = std::from_chars(text.begin(), text.end(), mebibytes);
      !text.empty() && (error != std::errc() || end != text.end())) {
    fail(ErrorCode::invalid_argument, {}, fmt::format("SMALT_CACHE_MIB is '{}', not a whole number", text),
         "set it to the cache's size in MiB, or to 0 for no cache");
  }
  return size_t{mebibytes} << 20;
}

/// An entry starts with a digest of its name and contents, so a damaged or misplaced one shows.
std::string seal(const fs::path& path, const std::string& contents) {
  return digest(path.filename().string() + contents);
}

std::optional<std::string> read_entry(const fs::path& path, size_t limit) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return std::nullopt;
  try {
    const std::string entry = read_file(path, limit);
    std::string contents = entry.substr(std::min(entry.size(), kDigestLength));
    if (!entry.starts_with(seal(path, contents))) return std::nullopt;
    fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
    return contents;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Removes the entries that were used longest ago, and with them the drafts of processes that were killed.
void trim(const fs::path& folder, size_t limit) {
  std::vector<std::tuple<fs::file_time_type, size_t, fs::path>> entries;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (file.path().extension() != kExtension && !file.path().filename().string().starts_with(".smalt-"))
      continue;
    std::error_code is_gone;
    const fs::file_time_type used = file.last_write_time(is_gone);
    if (const size_t size = file.file_size(is_gone); !is_gone) entries.emplace_back(used, size, file.path());
  }
  std::ranges::sort(entries, std::greater());
  size_t total = 0;
  for (const auto& [used, size, path] : entries) {
    total += size;
    if (total > limit) fs::remove(path);
  }
}

}  // namespace

std::string cached_on_disk(std::string_view key, const std::function<std::string()>& make) {
  const fs::path folder = cache_folder();
  const size_t limit = most_bytes();
  if (folder.empty() || limit == 0) return make();
  const fs::path path = folder / digest(key).append(kExtension);
  if (std::optional<std::string> known = read_entry(path, limit)) return std::move(*known);

  std::string contents = make();
  try {
    if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
    write_files({{path, seal(path, contents) + contents}});
    trim(folder, limit);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): a full or read-only disk.
  }
  return contents;
}

}  // namespace smalt::runtime
