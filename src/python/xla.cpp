// The handler of XLA's custom calls. It declares the part of XLA's C interface that it uses, so that building
// needs no JAX.

#include <algorithm>
#include <cstddef>

#include "python/arrays.h"

namespace smalt::python {
namespace {

namespace xla {

struct Extension {
  static constexpr int kMetadata = 1;

  size_t size;
  int type;
  Extension* next;
};

/// Every structure below starts with this.
struct Header {
  size_t size;
  Extension* extension = nullptr;
};

struct Version : Header {
  int major_number;
  int minor_number;
};

struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};

struct MetadataExtension {
  Extension base;
  Metadata* metadata;
};

struct ErrorRequest : Header {
  const char* message;
  int code;
};

template <typename Answer>
struct Query : Header {
  void* context;
  Answer answer;
};

struct Api : Header {
  Version version;
  const void* internal;
  void* (*make_error)(ErrorRequest*);
  std::array<void*, 3> unused;
  void* (*get_stream)(Query<Stream>*);
  std::array<void*, 12> also_unused;
  void* (*get_device)(Query<int32_t>*);
};

struct Buffer : Header {
  int dtype;
  void* data;
  int64_t rank;
  const int64_t* shape;
};

struct Buffers : Header {
  int64_t count;
  const int* types;
  Buffer** buffers;
};

struct Scalar {
  int dtype;
  const int64_t* value;
};

struct Attributes : Header {
  int64_t count;
  const int* types;
  const void* names;
  Scalar** values;
};

struct CallFrame : Header {
  const Api* api;
  void* context;
  int stage;
  Buffers arguments;
  Buffers results;
  Attributes attributes;
};

constexpr int kInvalidArgument = 3;
constexpr std::pair<int, DType> kDataTypes[] = {
    {1, u8},  {2, i8},   {3, i16},  {4, i32},  {5, i64},   {6, u8},    {7, u16},   {8, u32},
    {9, u64}, {10, f16}, {11, f32}, {12, f64}, {16, bf16}, {19, e5m2}, {20, e4m3}, {33, DType::ue8m0}};

}  // namespace xla

nb::list tensors_of(const xla::Buffers& given, const Device& device, bool is_read_only) {
  nb::list tensors;
  for (const xla::Buffer* buffer : std::span(given.buffers, given.count)) {
    const auto* type = std::ranges::find(xla::kDataTypes, buffer->dtype, &std::pair<int, DType>::first);
    if (type == std::end(xla::kDataTypes))
      refuse(ErrorCode::dtype_mismatch, "Smalt lacks XLA's type " + std::to_string(buffer->dtype));
    const Tensor tensor =
        Tensor::view(buffer->data, with_an_axis({buffer->shape, buffer->shape + buffer->rank}), type->second,
                     device, {}, {});
    tensors.append(PythonTensor{is_read_only ? tensor.read_only() : tensor});
  }
  return tensors;
}

/// Returns null, or an error that XLA made.
template <bool IsGpu>
void* handle_call(xla::CallFrame* frame) noexcept {
  const xla::Api& api = *frame->api;
  if (frame->extension != nullptr && frame->extension->type == xla::Extension::kMetadata) {
    // Minor versions only add to the interface.
    xla::Metadata& metadata = *reinterpret_cast<xla::MetadataExtension*>(frame->extension)->metadata;
    metadata.version = {{sizeof(xla::Version)}, 0, api.version.minor_number};
    metadata.traits = 0;
    return nullptr;
  }
  xla::Query<Stream> stream{{sizeof(stream)}, frame->context};
  xla::Query<int32_t> ordinal{{sizeof(ordinal)}, frame->context};
  if (void* error = IsGpu ? api.get_stream(&stream) : nullptr) return error;
  if (void* error = IsGpu ? api.get_device(&ordinal) : nullptr) return error;

  const nb::gil_scoped_acquire gil;
  try {
    if (frame->attributes.count != 1)
      refuse(ErrorCode::invalid_argument, "this call was not made by a Smalt operator");
    const Device device = IsGpu ? cuda_device(ordinal.answer) : host_device(nb::none());
    nb::module_::import_("smalt._jax")
        .attr("run")(*frame->attributes.values[0]->value, tensors_of(frame->arguments, device, true),
                     tensors_of(frame->results, device, false), reinterpret_cast<uintptr_t>(stream.answer));
    return nullptr;
  } catch (const std::exception& error) {
    xla::ErrorRequest request{{sizeof(request)}, error.what(), xla::kInvalidArgument};
    return api.make_error(&request);
  }
}

}  // namespace

void bind_xla(nb::module_& module) {
  module.def("_xla_handler", [](bool is_gpu) -> nb::object {
    return nb::capsule(reinterpret_cast<void*>(is_gpu ? &handle_call<true> : &handle_call<false>));
  });
}

}  // namespace smalt::python
