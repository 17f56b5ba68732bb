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
constexpr size_t kMaxDepth = 32;
/// Every value below a key keeps a copy of it, for its place.
constexpr size_t kMaxKeyBytes = 256;

/// Throws for all that is wrong with a text before a document is built from it. The parser's own callback
/// could do this, but then takes quadratic time over a list of objects.
class Inspector final : public json::json_sax_t {
 public:
  explicit Inspector(std::string path) : path_(std::move(path)) {}

  bool start_object(size_t /*count*/) override { return open(); }
  bool start_array(size_t /*count*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    if (name.size() > kMaxKeyBytes) {
      throw Error(ErrorCode::limit_exceeded, path_,
                  fmt::format("a key has {} bytes, but the limit is {}", name.size(), kMaxKeyBytes));
    }
    if (!keys_by_level_.back().insert(name).second) {
      throw Error(ErrorCode::invalid_launch, path_,
                  fmt::format("the key {} appears twice", json(name).dump()));
    }
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const json::exception& error) override {
    const std::string_view text = error.what();  // "[json.exception.NAME] MESSAGE"
    throw Error(ErrorCode::invalid_launch, path_,
                fmt::format("not JSON in UTF-8: {}", text.substr(text.find(' ') + 1, 240)));
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(json::binary_t& /*value*/) override { return true; }

 private:
  bool open() {
    if (keys_by_level_.size() == kMaxDepth) {
      throw Error(ErrorCode::limit_exceeded, path_,
                  fmt::format("the JSON nests deeper than {} levels", kMaxDepth));
    }
    keys_by_level_.emplace_back();
    return true;
  }

  bool close() {
    keys_by_level_.pop_back();
    return true;
  }

  std::string path_;
  std::vector<std::set<std::string>> keys_by_level_;
};

}  // namespace

JsonNode::JsonNode(std::shared_ptr<const json> value, std::string file, std::string key_path)
    : value_(std::move(value)), file_(std::move(file)), key_path_(std::move(key_path)) {}

JsonNode JsonNode::read(const std::string& path) {
  const std::string text = read_file(path, kMaxFileBytes);
  Inspector inspector(path);
  json::sax_parse(text, &inspector);
  return {std::make_shared<json>(json::parse(text)), path, ""};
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
