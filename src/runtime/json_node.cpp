#include "runtime/json_node.h"

#include <fmt/ranges.h>
#include <smalt/files.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "support/diagnostics.h"

namespace smalt::runtime {
namespace {

using nlohmann::json;

constexpr size_t kMaxFileBytes = 1 << 20;
constexpr int kMaxDepth = 32;

}  // namespace

JsonNode::JsonNode(std::shared_ptr<const json> value, std::string file, std::string key_path)
    : value_(std::move(value)), file_(std::move(file)), key_path_(std::move(key_path)) {}

JsonNode JsonNode::read(const std::string& path) {
  std::vector<std::set<std::string>> open_objects;
  const auto inspect = [&](int depth, json::parse_event_t event, json& parsed) {
    if (depth > kMaxDepth) {
      throw Error(ErrorCode::limit_exceeded, path,
                  fmt::format("the JSON nests deeper than {} levels", kMaxDepth));
    }
    if (event == json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == json::parse_event_t::object_end) open_objects.pop_back();
    if (event == json::parse_event_t::key && !open_objects.back().insert(parsed.get<std::string>()).second) {
      throw Error(ErrorCode::invalid_launch, path, fmt::format("the key {} appears twice", parsed.dump()));
    }
    return true;
  };
  try {
    return {std::make_shared<json>(json::parse(read_file(path, kMaxFileBytes), inspect)), path, ""};
  } catch (const json::exception& error) {
    const std::string_view text = error.what();  // "[json.exception.NAME] MESSAGE"
    throw Error(ErrorCode::invalid_launch, path,
                fmt::format("not JSON in UTF-8: {}", text.substr(text.find(' ') + 1, 240)));
  }
}

std::string JsonNode::place() const { return key_path_.empty() ? file_ : file_ + ": " + key_path_; }

void JsonNode::reject(const std::string& message, const std::string& fix) const {
  throw Error(ErrorCode::invalid_launch, place(), message, fix);
}

void JsonNode::expect(bool holds, std::string_view wanted) const {
  if (!holds) reject(fmt::format("expected {}, found {:.60}", wanted, value_->dump(-1, ' ', true)));
}

JsonNode JsonNode::child(const json& value, std::string key_path) const {
  return {std::shared_ptr<const json>(value_, &value), file_, std::move(key_path)};
}

std::vector<std::string> JsonNode::keys() const {
  expect(value_->is_object(), "an object");
  std::vector<std::string> keys;
  for (const auto& item : value_->items()) keys.push_back(item.key());
  return keys;
}

void JsonNode::allow_keys(std::initializer_list<std::string_view> allowed) const {
  for (const std::string& key : keys()) {
    if (std::ranges::find(allowed, key) != allowed.end()) continue;
    reject(fmt::format("unknown key \"{}\"", key),
           fmt::format("the keys here are: {}", fmt::join(allowed, ", ")));
  }
}

std::optional<JsonNode> JsonNode::find(const std::string& key) const {
  expect(value_->is_object(), "an object");
  const auto found = value_->find(key);
  if (found == value_->end()) return std::nullopt;
  return child(*found, key_path_.empty() ? key : key_path_ + "." + key);
}

JsonNode JsonNode::operator[](const std::string& key) const {
  std::optional<JsonNode> found = find(key);
  if (!found) reject(fmt::format("the key \"{}\" is missing", key));
  return std::move(*found);
}

std::vector<JsonNode> JsonNode::items() const {
  expect(value_->is_array(), "an array");
  std::vector<JsonNode> items;
  for (const json& item : *value_)
    items.push_back(child(item, fmt::format("{}[{}]", key_path_, items.size())));
  return items;
}

std::string JsonNode::text() const {
  expect(value_->is_string(), "a string");
  auto text = value_->get<std::string>();
  expect(!text.empty() && text.find('\0') == std::string::npos, "a string that is not empty and has no NUL");
  return text;
}

double JsonNode::number() const {
  expect(value_->is_number(), "a number");
  return value_->get<double>();
}

int64_t JsonNode::integer(int64_t lowest, int64_t highest) const {
  const bool fits =
      value_->is_number_unsigned() ? value_->get<uint64_t>() <= INT64_MAX : value_->is_number_integer();
  const int64_t value = fits ? value_->get<int64_t>() : 0;
  expect(fits && value >= lowest && value <= highest,
         fmt::format("an integer from {} to {}", lowest, highest));
  return value;
}

std::vector<int64_t> JsonNode::integers(int64_t lowest, int64_t highest) const {
  std::vector<int64_t> values;
  for (const JsonNode& item : items()) values.push_back(item.integer(lowest, highest));
  return values;
}

bool JsonNode::is_true() const { return *value_ == true; }

}  // namespace smalt::runtime
