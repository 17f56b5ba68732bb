#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace smalt {

/// Throws an `Error` when the file cannot be read or is longer than `max_bytes`.
std::string read_file(const std::string& path, size_t max_bytes);

struct OutputFile {
  std::string path;
  std::string_view contents;
};

/// Replaces the files only once all of them have been written in full.
void write_files(const std::vector<OutputFile>& files);

}  // namespace smalt
