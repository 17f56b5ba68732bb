#include "runtime/launch_file.h"

#include <smalt/files.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "runtime/argument_pack.h"
#include "runtime/json_node.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using runtime::JsonNode;
using Bytes = std::vector<std::byte>;

constexpr size_t kMaxPtxBytes = size_t{64} << 20;
constexpr int64_t kMaxBufferBytes = int64_t{16} << 30;
constexpr int64_t kMaxTotalBytes = 4 * kMaxBufferBytes;
constexpr int64_t kMaxParameterBytes = 32764;

template <typename Plain>
Bytes bytes_of(const Plain& value) {
  const auto bytes = std::as_bytes(std::span(&value, 1));
  return {bytes.begin(), bytes.end()};
}

DType read_dtype(const JsonNode& node) {
  const std::optional<DType> dtype = parse_dtype(node.text());
  if (!dtype) {
    node.reject(fmt::format("\"{}\" is not a dtype", node.text()),
                "choose from: f64, f32, f16, bf16, e4m3, e5m2, ue8m0, e2m1x2, i8, u8, i32, i64");
  }
  return *dtype;
}

Dim3 read_dim3(const JsonNode& node) {
  const Shape sizes = node.integers(1, INT32_MAX);
  if (sizes.size() != 3) node.reject(fmt::format("expected [x, y, z], found {} numbers", sizes.size()));
  return {static_cast<uint32_t>(sizes[0]), static_cast<uint32_t>(sizes[1]), static_cast<uint32_t>(sizes[2])};
}

LaunchShape read_shape(const JsonNode& root) {
  LaunchShape shape{.grid = read_dim3(root["grid"]), .block = read_dim3(root["block"])};
  if (const auto cluster = root.find("cluster")) shape.cluster = read_dim3(*cluster);
  if (const auto bytes = root.find("shared_bytes")) shape.shared_bytes = bytes->integer(0, INT32_MAX);
  return shape;
}

/// A buffer's bytes, and its shape and dtype as text.
std::pair<int64_t, std::string> read_size(const JsonNode& node) {
  node.allow_keys({"dtype", "shape", "input", "output"});
  const DType dtype = read_dtype(node["dtype"]);
  const Shape shape = node["shape"].integers(0, kMaxBufferBytes);
  const std::string description = fmt::format("{} {}", shape_text(shape), dtype);
  int64_t size = byte_size(dtype);
  for (int64_t extent : shape) {
    if (__builtin_mul_overflow(size, extent, &size) || size > kMaxBufferBytes) {
      node.reject(fmt::format("{} is over a buffer's limit of {} bytes", description, kMaxBufferBytes));
    }
  }
  return {size, description};
}

struct Buffer {
  std::shared_ptr<std::byte> memory;
  size_t size = 0;
  std::string output_path;
};

class LaunchFile {
 public:
  LaunchFile(const std::string& path, runtime::Backend& backend)
      : root_(JsonNode::read(path)), folder_(std::filesystem::path(path).parent_path()), backend_(backend) {}

  LaunchFileResult run() {
    root_.allow_keys({"ptx", "entry", "grid", "block", "cluster", "shared_bytes", "buffers", "params"});
    const LaunchShape shape = read_shape(root_);
    runtime::check_shape(backend_, shape, root_.place());
    const std::string entry = root_["entry"].text();
    const std::string ptx_path = read_path(root_["ptx"]);
    std::string ptx = read_file(ptx_path, kMaxPtxBytes);
    if (constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf"; ptx.starts_with(kByteOrderMark)) {
      ptx.erase(0, kByteOrderMark.size());  // The driver takes only ASCII.
    }
    const auto kernel = backend_.load(ptx, entry, ptx_path, shape.shared_bytes);

    if (const auto buffers = root_.find("buffers")) {
      int64_t total = 0;
      for (const std::string& name : buffers->keys()) total += read_size((*buffers)[name]).first;
      if (total > kMaxTotalBytes)
        buffers->reject(fmt::format("they take {} bytes, but the limit is {}", total, kMaxTotalBytes));
      for (const std::string& name : buffers->keys()) add_buffer(name, (*buffers)[name]);
    }
    add_parameters(root_["params"]);

    runtime::launch_checked(backend_, *kernel, shape, arguments_, nullptr, root_.place());
    backend_.synchronize();
    write_outputs();
    return {entry, kernel->jit_log};
  }

 private:
  bool has_host_memory() const { return !backend_.info().memory_space; }

  std::string read_path(const JsonNode& node) const { return (folder_ / node.text()).lexically_normal(); }

  void add_buffer(const std::string& name, const JsonNode& node) {
    const auto [size, description] = read_size(node);
    Buffer& buffer = buffers_[name];
    if (const auto output = node.find("output")) {
      buffer.output_path = read_path(*output);
      if (!output_paths_.insert(buffer.output_path).second) {
        output->reject(fmt::format("another buffer is also written to {}", buffer.output_path));
      }
    }
    const std::optional<JsonNode> input = node.find("input");
    const std::string input_path = input ? find_input(*input, size, description) : std::string();
    buffer.size = size;
    buffer.memory = backend_.allocate(size);
    std::vector<std::byte> staging(has_host_memory() ? 0 : size);
    std::byte* contents = has_host_memory() ? buffer.memory.get() : staging.data();
    if (!input) {
      // All ones is a NaN in every float type, which makes an element that the kernel skipped easy to see.
      std::fill_n(contents, size, std::byte{0xff});
    } else if (!std::ifstream(input_path, std::ios::binary).read(reinterpret_cast<char*>(contents), size)) {
      input->reject(fmt::format("cannot read {}: {}", input_path, std::strerror(errno)));
    }
    if (!has_host_memory()) backend_.upload(buffer.memory.get(), staging);
    arguments_.add_region({name, buffer.memory.get(), buffer.size, true, input.has_value()});
  }

  std::string find_input(const JsonNode& node, int64_t size, const std::string& description) const {
    std::string path = read_path(node);
    std::error_code error;
    const uintmax_t found = std::filesystem::file_size(path, error);
    if (error) node.reject(fmt::format("cannot read {}: {}", path, error.message()));
    if (found != size)
      node.reject(fmt::format("{} has {} bytes, but {} takes {}", path, found, description, size));
    return path;
  }

  const Buffer& find_buffer(const JsonNode& node) const {
    const auto found = buffers_.find(node.text());
    if (found == buffers_.end()) node.reject(fmt::format("buffers has no \"{}\"", node.text()));
    return found->second;
  }

  void add_parameters(const JsonNode& node) {
    size_t total = 0;
    for (const JsonNode& parameter : node.items()) {
      const Bytes bytes = read_parameter(parameter);
      total += bytes.size();
      if (total > kMaxParameterBytes) {
        parameter.reject(fmt::format("the parameters take more than {} bytes", kMaxParameterBytes));
      }
      arguments_.add_bytes(bytes);
    }
  }

  Bytes read_parameter(const JsonNode& node) const {
    node.allow_keys({"buffer", "i32", "i64", "f32", "null", "tensor_map", "struct"});
    const std::vector<std::string> keys = node.keys();
    if (keys.size() != 1) node.reject(fmt::format("a parameter has exactly one key, not {}", keys.size()));
    const std::string& kind = keys.front();
    const JsonNode value = node[kind];

    if (kind == "buffer") return bytes_of(reinterpret_cast<uint64_t>(find_buffer(value).memory.get()));
    if (kind == "i32") return bytes_of(static_cast<int32_t>(value.integer(INT32_MIN, INT32_MAX)));
    if (kind == "i64") return bytes_of(value.integer(INT64_MIN, INT64_MAX));
    if (kind == "tensor_map") return bytes_of(read_tensor_map(value));
    if (kind == "struct") return read_struct(value);
    if (kind == "f32") {
      const auto number = static_cast<float>(value.number());
      if (std::isinf(number)) value.reject(fmt::format("{} is too large for an f32", value.number()));
      return bytes_of(number);
    }
    if (!value.is_true()) value.reject("a null pointer is written {\"null\": true}");
    return bytes_of(uint64_t{0});
  }

  Bytes read_struct(const JsonNode& node) const {
    node.allow_keys({"size", "fields"});
    Bytes bytes(node["size"].integer(1, kMaxParameterBytes));
    std::vector<bool> is_taken(bytes.size());
    for (const JsonNode& field : node["fields"].items()) {
      field.allow_keys({"offset", "param"});
      const size_t offset = field["offset"].integer(0, kMaxParameterBytes);
      const Bytes value = read_parameter(field["param"]);
      if (offset + value.size() > bytes.size()) {
        field.reject(fmt::format("{} bytes at offset {} pass the end of a struct of {} bytes", value.size(),
                                 offset, bytes.size()));
      }
      for (size_t at = offset; at < offset + value.size(); ++at) {
        if (is_taken[at]) field.reject(fmt::format("byte {} already belongs to an earlier field", at));
        is_taken[at] = true;
        bytes[at] = value[at - offset];
      }
    }
    return bytes;
  }

  TensorMap read_tensor_map(const JsonNode& node) const {
    node.allow_keys({"buffer", "dtype", "shape", "strides", "box", "swizzle", "fill"});
    const Buffer& buffer = find_buffer(node["buffer"]);
    const Shape shape = node["shape"].integers(1, int64_t{1} << 32);
    const Shape strides = node["strides"].integers(0, int64_t{1} << 40);
    const Shape box = node["box"].integers(1, kMaxBoxExtent);
    if (shape.empty() || shape.size() > kMaxTensorRank || strides.size() != shape.size() ||
        box.size() != shape.size()) {
      node.reject(fmt::format("shape, strides and box have {}, {} and {} axes, but must agree on 1 to {}",
                              shape.size(), strides.size(), box.size(), kMaxTensorRank));
    }

    TensorMapSpec spec{.address = reinterpret_cast<uint64_t>(buffer.memory.get()),
                       .dtype = read_dtype(node["dtype"]),
                       .rank = static_cast<int>(shape.size())};
    double reach =
        byte_size(spec.dtype);  // Exact for anything near the size of a buffer, and cannot overflow.
    for (int axis = 0; axis < spec.rank; ++axis) {
      const int listed = spec.rank - 1 - axis;
      spec.extents[axis] = shape[listed];
      spec.byte_strides[axis] = strides[listed] * byte_size(spec.dtype);
      spec.box[axis] = box[listed];
      reach += static_cast<double>(shape[listed] - 1) * static_cast<double>(spec.byte_strides[axis]);
    }
    if (reach > static_cast<double>(buffer.size)) {
      node.reject(fmt::format("the tensor spans {} bytes, but its buffer has {}", reach, buffer.size));
    }
    if (const auto swizzle = node.find("swizzle")) spec.swizzle_bytes = swizzle->integer(0, INT32_MAX);
    if (const auto fill = node.find("fill")) {
      spec.fill_nan = fill->text() == "nan";
      if (!spec.fill_nan && fill->text() != "zero") {
        fill->reject(fmt::format(R"(expected "zero" or "nan", found "{}")", fill->text()));
      }
    }
    return runtime::encode_checked(backend_, spec, node.place());
  }

  void write_outputs() const {
    std::vector<std::string> contents;
    contents.reserve(buffers_.size());  // The views in `files` must stay valid.
    std::vector<OutputFile> files;
    for (const auto& [name, buffer] : buffers_) {
      if (buffer.output_path.empty()) continue;
      if (has_host_memory()) {
        files.push_back(
            {buffer.output_path, {reinterpret_cast<const char*>(buffer.memory.get()), buffer.size}});
        continue;
      }
      std::string& bytes = contents.emplace_back(buffer.size, '\0');
      backend_.download(std::as_writable_bytes(std::span(bytes)), buffer.memory.get());
      files.push_back({buffer.output_path, bytes});
    }
    write_files(files);
  }

  JsonNode root_;
  std::filesystem::path folder_;
  runtime::Backend& backend_;
  std::map<std::string, Buffer> buffers_;
  std::set<std::string> output_paths_;
  runtime::ArgumentPack arguments_;
};

}  // namespace

LaunchFileResult runtime::run_launch_file(const std::string& path, Backend& backend) {
  return LaunchFile(path, backend).run();
}

LaunchFileResult run_launch_file(const std::string& path, const Device& device) {
  return runtime::run_launch_file(path, device.backend());
}

}  // namespace smalt
