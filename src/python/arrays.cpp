#include "python/arrays.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "python/dlpack.h"
#include "python/exposed.h"

namespace smalt::python {
namespace {

// Where two have one dtype, the first is what Smalt exports.
constexpr std::pair<dlpack::DataType, DType> kDataTypes[] = {{{2, 32, 1}, f32},
                                                             {{4, 16, 1}, bf16},
                                                             {{2, 16, 1}, f16},
                                                             {{2, 64, 1}, f64},
                                                             {{0, 8, 1}, i8},
                                                             {{0, 16, 1}, i16},
                                                             {{0, 32, 1}, i32},
                                                             {{0, 64, 1}, i64},
                                                             {{1, 8, 1}, u8},
                                                             {{1, 16, 1}, u16},
                                                             {{1, 32, 1}, u32},
                                                             {{1, 64, 1}, u64},
                                                             {{10, 8, 1}, e4m3},
                                                             {{12, 8, 1}, e5m2},
                                                             {{2, 32, 1}, tf32},
                                                             {{6, 8, 1}, u8},
                                                             {{14, 8, 1}, DType::ue8m0},
                                                             {{17, 4, 2}, DType::e2m1x2}};

nb::handle helper(const char* name) {
  return nb::object(nb::module_::import_("smalt._arrays").attr(name)).release();
}

/// What is known of a type of array.
struct Producer {
  const dlpack::ExchangeApi* exchange = nullptr;
  bool is_torch = false;
};

const Producer& producer_of(nb::handle array) {
  static std::unordered_map<PyObject*, Producer> known;
  const nb::handle type = array.type();
  if (const auto found = known.find(type.ptr()); found != known.end()) return found->second;
  static const nb::handle is_torch = helper("is_torch");
  Producer producer{.is_torch = nb::cast<bool>(is_torch(array))};
  // The table has no word for "read-only", which PyTorch's tensors never are.
  if (const nb::object table = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
      producer.is_torch && PyCapsule_IsValid(table.ptr(), "dlpack_exchange_api") != 0) {
    const auto* api =
        static_cast<const dlpack::ExchangeApi*>(PyCapsule_GetPointer(table.ptr(), "dlpack_exchange_api"));
    if (api->version.major_number == 1 && api->describe != nullptr) producer.exchange = api;
  }
  return known[type.inc_ref().ptr()] = producer;
}

bool is_on_host(const dlpack::Tensor& given) {
  return given.device_type == dlpack::DeviceType::cpu || given.device_type == dlpack::DeviceType::pinned_host;
}

Tensor tensor_of(const dlpack::Tensor& given, nb::handle target) {
  if (!is_on_host(given) && given.device_type != dlpack::DeviceType::cuda &&
      given.device_type != dlpack::DeviceType::cuda_managed) {
    refuse(ErrorCode::invalid_argument,
           "an array is on a device of DLPack type " + std::to_string(static_cast<int>(given.device_type)),
           "move it to the host or to a CUDA GPU");
  }
  const auto* type = std::ranges::find(kDataTypes, given.dtype, &std::pair<dlpack::DataType, DType>::first);
  if (type == std::end(kDataTypes)) {
    refuse(ErrorCode::dtype_mismatch,
           "an array has a dtype that Smalt lacks: DLPack code " + std::to_string(given.dtype.code) + " of " +
               std::to_string(given.dtype.bits) + " bits",
           "convert it to a real float or an integer");
  }
  return Tensor::view(static_cast<std::byte*>(given.data) + given.byte_offset,
                      with_an_axis({given.shape, given.shape + given.rank}), type->second,
                      is_on_host(given) ? host_device(target) : cuda_device(given.device_id),
                      given.strides != nullptr ? Shape(given.strides, given.strides + given.rank) : Shape(),
                      {});
}

Tensor on_device(const Tensor& tensor, const Device& device) {
  const Tensor view =
      Tensor::view(tensor.data(), tensor.shape(), tensor.dtype(), device, tensor.strides(), {});
  return tensor.is_read_only() ? view.read_only() : view;
}

}  // namespace

Device python_emulator(EmulatorOptions options) {
  options.on_print = [](const std::string& text) {
    const nb::gil_scoped_acquire gil;
    nb::print(nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace")), nb::str(""));
  };
  options.on_progress = [](double fraction) {
    const nb::gil_scoped_acquire gil;
    if (fraction < 1 && PyErr_CheckSignals() != 0) nb::raise_python_error();
  };
  return Device::emulator(options);
}

Device host_device(nb::handle target) {
  if (nb::isinstance<Device>(target)) return nb::cast<Device>(target);
  static std::map<Target, Device> emulators;
  const Target chosen = target.is_none() ? EmulatorOptions().target : parse_target(nb::str(target).c_str());
  if (!emulators.contains(chosen)) emulators.emplace(chosen, python_emulator({.target = chosen}));
  return emulators.at(chosen);
}

const Device& cuda_device(int ordinal) {
  static std::map<int, Device> gpus;
  const auto found = gpus.find(ordinal);
  return found != gpus.end() ? found->second : gpus.emplace(ordinal, Device::cuda(ordinal)).first->second;
}

PythonTensor from_capsule(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) {
    return {tensor_of(*static_cast<const dlpack::Tensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor")),
                      nb::none()),
            nb::borrow(capsule)};
  }
  const auto* given =
      static_cast<const dlpack::VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
  if (given == nullptr) nb::raise_python_error();
  if (given->version.major_number != 1)
    refuse(ErrorCode::invalid_argument,
           "an array came in DLPack " + std::to_string(given->version.major_number) + ", not 1");
  const Tensor tensor = tensor_of(given->tensor, nb::none());
  // A store to a copy would be lost.
  const bool is_fixed =
      (given->flags & (dlpack::VersionedTensor::kReadOnly | dlpack::VersionedTensor::kCopied)) != 0;
  return {is_fixed ? tensor.read_only() : tensor, nb::borrow(capsule)};
}

nb::object exporter_of(const PythonTensor& given) {
  const Tensor& tensor = given.tensor;
  const std::string& device = tensor.device().name();
  const bool is_gpu = device.starts_with("cuda:");
  if (!is_gpu && !tensor.device().is_emulator())
    refuse(ErrorCode::device_failure, "a dry run's tensor holds no data");
  const dlpack::DataType type =
      std::ranges::find(kDataTypes, tensor.dtype(), &std::pair<dlpack::DataType, DType>::second)->first;
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const auto exported = [&]<typename... Access>() {
    return nb::cast(nb::ndarray<nb::array_api, Access...>(
        tensor.data(), shape.size(), shape.data(), nb::cast(given, nb::rv_policy::copy),
        tensor.strides().data(), {type.code, type.bits, type.lanes},
        static_cast<int>(is_gpu ? dlpack::DeviceType::cuda : dlpack::DeviceType::cpu),
        is_gpu ? std::stoi(device.substr(device.find(':') + 1)) : 0));
  };
  return tensor.is_read_only() ? exported.operator()<nb::ro>() : exported.operator()<>();
}

Arrays::Arrays(nb::handle target, nb::handle stream, size_t most) : target_(target) {
  if (!stream.is_none()) stream_ = reinterpret_cast<Stream>(integer_of(stream));
  tensors_.reserve(most);  // The tensors must not move.
}

const Tensor& Arrays::add(nb::handle array) {
  if (nb::isinstance<PythonTensor>(array)) {
    const auto& given = nb::cast<const PythonTensor&>(array);
    if (target_.is_none() || !given.tensor.device().is_emulator()) return given.tensor;
    return tensors_.emplace_back(on_device(given.tensor, host_device(target_)), nb::borrow(array)).tensor;
  }
  const Producer& producer = producer_of(array);
  static const nb::handle requires_grad = PyUnicode_InternFromString("requires_grad");
  static const nb::handle check_gradient = helper("check_gradient");
  if (producer.is_torch && nb::getattr(array, requires_grad).is(Py_True)) check_gradient();
  static const nb::handle is_neg = PyUnicode_InternFromString("is_neg");
  if (producer.is_torch && nb::getattr(array, is_neg)().is(Py_True))
    refuse(ErrorCode::invalid_argument, "PyTorch has yet to negate this tensor's memory",
           "pass tensor.resolve_neg()");
  if (producer.exchange != nullptr) {
    dlpack::Tensor described{};
    if (producer.exchange->describe(array.ptr(), &described) != 0) nb::raise_python_error();
    std::optional<Stream> own = stream_;
    if (!is_on_host(described) &&
        producer.exchange->current_stream(described.device_type, described.device_id, &own.emplace()) != 0)
      nb::raise_python_error();
    if (!stream_) stream_ = own;
    // Only the slower protocol makes another stream wait for the producer's.
    if (stream_ == own) return tensors_.emplace_back(tensor_of(described, target_), nb::object()).tensor;
  }
  static const nb::handle import_array = helper("import_array");
  const auto [imported, stream] = nb::cast<std::pair<nb::object, std::optional<uintptr_t>>>(
      import_array(array, stream_ ? nb::cast(reinterpret_cast<uintptr_t>(*stream_)) : nb::none()));
  if (stream) stream_ = reinterpret_cast<Stream>(*stream);
  const Tensor& tensor = nb::cast<const PythonTensor&>(imported).tensor;
  return tensors_
      .emplace_back(tensor.device().is_emulator() ? on_device(tensor, host_device(target_)) : tensor,
                    imported)
      .tensor;
}

void Arrays::note_store(nb::handle array) {
  if (!producer_of(array).is_torch) return;
  static const nb::handle increment =
      nb::object(nb::module_::import_("torch.autograd.graph").attr("increment_version")).release();
  increment(array);
}

}  // namespace smalt::python
