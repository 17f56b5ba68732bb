#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace smalt::runtime {

/// A value in a launch file that knows its own place, so that every complaint names the file and the key.
class JsonNode {
 public:
  static JsonNode read(const std::string& path);

  /// "launch.json: params[2].tensor_map"
  std::string place() const;
  [[noreturn]] void reject(const std::string& message, const std::string& fix = {}) const;

  /// The keys of an object.
  std::vector<std::string> keys() const;
  /// Rejects any other key, because a misspelt optional one would silently change the run.
  void allow_keys(std::initializer_list<std::string_view> allowed) const;
  JsonNode operator[](const std::string& key) const;
  std::optional<JsonNode> find(const std::string& key) const;

  std::vector<JsonNode> items() const;
  std::string text() const;
  double number() const;
  int64_t integer(int64_t lowest, int64_t highest) const;
  std::vector<int64_t> integers(int64_t lowest, int64_t highest) const;
  bool is_true() const;

 private:
  JsonNode(std::shared_ptr<const nlohmann::json> value, std::string file, std::string key_path);
  JsonNode child(const nlohmann::json& value, std::string key_path) const;
  void expect(bool holds, std::string_view wanted) const;

  std::shared_ptr<const nlohmann::json> value_;  // Shares ownership of the whole document.
  std::string file_;
  std::string key_path_;
};

}  // namespace smalt::runtime
