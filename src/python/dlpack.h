#pragma once

// DLPack's binary interface, of major version 1, and its table of functions for exchange without Python.

#include <cstdint>

namespace smalt::python::dlpack {

enum class DeviceType : int32_t { cpu = 1, cuda = 2, pinned_host = 3, cuda_managed = 13 };

struct DataType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;

  bool operator==(const DataType&) const = default;
};

struct Tensor {
  void* data;
  DeviceType device_type = DeviceType::cpu;
  int32_t device_id;
  int32_t rank;
  DataType dtype;
  const int64_t* shape;
  const int64_t* strides;  ///< In elements. Older producers leave it null for row-major.
  uint64_t byte_offset;
};

struct Version {
  uint32_t major_number;
  uint32_t minor_number;
};

struct VersionedTensor {
  static constexpr uint64_t kReadOnly = 1;
  static constexpr uint64_t kCopied = 2;

  Version version;
  void* manager;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  Tensor tensor;
};

/// The functions return 0, or else have set a Python exception.
struct ExchangeApi {
  Version version;
  const ExchangeApi* older;
  void* allocate;
  void* export_managed;
  void* import_managed;
  int (*describe)(void* object, Tensor* tensor);  ///< May be null.
  int (*current_stream)(DeviceType type, int32_t id, void** stream);
};

}  // namespace smalt::python::dlpack
