// Modules, tensor maps and launches.

#include <smalt/error.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <thread>

#include "emulator/emulator.h"
#include "stand_in/state.h"

struct CUfunc_st {
  CUcontext context;
  std::string name;
  smalt::emulator::Program program;
  int max_dynamic_shared_bytes = 48 * 1024;
};

struct CUmod_st {
  CUcontext context;
  std::string ptx;
  std::list<CUfunc_st> functions;
};

namespace {

using namespace smalt;
using namespace smalt::stand_in;

/// For timing the host: launches and tensor maps then do nothing.
const bool kIsIdle = std::getenv("STAND_IN_IDLE") != nullptr;

constexpr int kMaxSharedBytes = 227 * 1024;

void write_log(unsigned count, const CUjit_option* options, void** values, CUjit_option buffer,
               CUjit_option size, const char* text) {
  std::map<CUjit_option, void*> given;
  for (unsigned index = 0; index < count; ++index) given[options[index]] = values[index];
  if (given.contains(buffer))
    std::snprintf(static_cast<char*>(given[buffer]), reinterpret_cast<size_t>(given[size]), "%s", text);
}

CUresult read_shape(const CUlaunchConfig* config, CUfunction function, LaunchShape& shape) {
  STAND_IN_REQUIRE(function->context == current_context(), CUDA_ERROR_INVALID_HANDLE);
  STAND_IN_REQUIRE(config->hStream == nullptr || config->hStream->context == function->context,
                   CUDA_ERROR_INVALID_HANDLE);
  STAND_IN_REQUIRE(config->sharedMemBytes <= function->max_dynamic_shared_bytes, CUDA_ERROR_INVALID_VALUE);
  shape = {{config->gridDimX, config->gridDimY, config->gridDimZ},
           {config->blockDimX, config->blockDimY, config->blockDimZ}};
  shape.shared_bytes = config->sharedMemBytes;
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) continue;
    STAND_IN_REQUIRE(attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, CUDA_ERROR_INVALID_VALUE);
    shape.cluster = {attribute.value.clusterDim.x, attribute.value.clusterDim.y,
                     attribute.value.clusterDim.z};
  }
  STAND_IN_REQUIRE(volume(shape.grid) > 0 && volume(shape.block) > 0 && volume(shape.block) <= 1024,
                   CUDA_ERROR_INVALID_VALUE);
  STAND_IN_REQUIRE(volume(shape.cluster) > 0 && volume(shape.cluster) <= 8, CUDA_ERROR_INVALID_CLUSTER_SIZE);
  for (int axis = 0; axis < 3; ++axis) {
    STAND_IN_REQUIRE(shape.grid[axis] % shape.cluster[axis] == 0, CUDA_ERROR_INVALID_CLUSTER_SIZE);
  }
  return CUDA_SUCCESS;
}

/// The parameter block, with device pointers turned into the host addresses that the emulator uses.
std::vector<std::byte> gather_parameters(CUfunction function, void** parameters) {
  std::vector<std::byte> block;
  for (const ParameterSlot& slot : function->program.parameters()) {
    block.resize(slot.offset + slot.size);
    std::memcpy(&block[slot.offset], *parameters++, slot.size);
    for (size_t at = slot.offset; at + 8 <= block.size(); at += 8) {
      uint64_t word = 0;
      std::memcpy(&word, &block[at], 8);
      if (const std::byte* host = host_memory(word, 0)) std::memcpy(&block[at], &host, 8);
    }
  }
  return block;
}

std::optional<DType> element_type(CUtensorMapDataType type) {
  switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8: return DType::u8;
    case CU_TENSOR_MAP_DATA_TYPE_INT32: return i32;
    case CU_TENSOR_MAP_DATA_TYPE_INT64: return i64;
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16: return f16;
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16: return bf16;
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32: return f32;
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT64: return DType::f64;
    default: return std::nullopt;
  }
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options,
                            void** values) {
  STAND_IN_ENTER();
  const std::string ptx = static_cast<const char*>(image);
  const bool is_for_another_card =
      current_context()->device != 0 && ptx.find(".target sm_90") != std::string::npos;
  if (ptx.find(".version") == std::string::npos || is_for_another_card) {
    write_log(count, options, values, CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
              "ptxas fatal   : not PTX for this card");
    return CUDA_ERROR_INVALID_PTX;
  }
  const char* log = std::getenv("STAND_IN_JIT_LOG");
  write_log(count, options, values, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES,
            log != nullptr ? log : "stand-in log");
  *module = new CUmod_st{current_context(), ptx};
  ++controls().modules_loaded;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  STAND_IN_REQUIRE(module->context == current_context(), CUDA_ERROR_INVALID_CONTEXT);
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  STAND_IN_ENTER();
  try {
    *function =
        &module->functions.emplace_back(CUfunc_st{module->context, name, {module->ptx, name, "module"}});
  } catch (const Error&) {
    return CUDA_ERROR_NOT_FOUND;
  }
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  STAND_IN_ENTER();
  STAND_IN_REQUIRE(
      attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value >= 0 && value <= kMaxSharedBytes,
      CUDA_ERROR_INVALID_VALUE);
  function->max_dynamic_shared_bytes = value;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction /*function*/) {
  STAND_IN_ENTER();
  STAND_IN_REQUIRE(attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, CUDA_ERROR_INVALID_VALUE);
  *value = 0;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  STAND_IN_ENTER();
  STAND_IN_REQUIRE(index < function->program.parameters().size() && offset != nullptr,
                   CUDA_ERROR_INVALID_VALUE);
  *offset = function->program.parameters()[index].offset;
  if (size != nullptr) *size = function->program.parameters()[index].size;
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* count, CUfunction function, int threads,
                                                     size_t shared_bytes) {
  STAND_IN_ENTER();
  const LaunchShape shape{.block = {static_cast<uint32_t>(threads), 1, 1},
                          .shared_bytes = static_cast<uint32_t>(shared_bytes)};
  *count = shared_bytes > function->max_dynamic_shared_bytes
               ? 0
               : function->program.resident_blocks(shape, {.sm_count = 1});
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveClusters(int* count, CUfunction function, const CUlaunchConfig* config) {
  STAND_IN_ENTER();
  LaunchShape shape;
  *count = kActiveClusters;
  return read_shape(config, function, shape);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) {
  if (kIsIdle) return CUDA_SUCCESS;
  STAND_IN_ENTER();
  const std::optional<DType> dtype = element_type(type);
  const std::byte* host = host_memory(reinterpret_cast<uint64_t>(address), 1);
  const std::map<CUtensorMapSwizzle, int> spans{{CU_TENSOR_MAP_SWIZZLE_NONE, 0},
                                                {CU_TENSOR_MAP_SWIZZLE_32B, 32},
                                                {CU_TENSOR_MAP_SWIZZLE_64B, 64},
                                                {CU_TENSOR_MAP_SWIZZLE_128B, 128}};
  // Written out from the driver's documentation, apart from the runtime's own check.
  bool is_valid = reinterpret_cast<uintptr_t>(map) % 64 == 0 && dtype && rank >= 1 && rank <= 5 &&
                  host != nullptr && reinterpret_cast<uintptr_t>(address) % 16 == 0 &&
                  interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && spans.contains(swizzle) &&
                  promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B &&
                  (fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE || is_float(*dtype));
  STAND_IN_REQUIRE(is_valid, CUDA_ERROR_INVALID_VALUE);

  TensorMapSpec spec{.address = reinterpret_cast<uint64_t>(host),
                     .dtype = *dtype,
                     .rank = static_cast<int>(rank),
                     .swizzle_bytes = spans.at(swizzle),
                     .fill_nan = fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA};
  for (unsigned axis = 0; axis < rank; ++axis) {
    is_valid &= extents[axis] >= 1 && extents[axis] <= uint64_t{1} << 32 && box[axis] >= 1 &&
                box[axis] <= 256 && steps[axis] == 1;
    is_valid &= axis == 0 || (strides[axis - 1] % 16 == 0 && strides[axis - 1] < uint64_t{1} << 40);
    spec.extents[axis] = extents[axis];
    spec.byte_strides[axis] = axis == 0 ? byte_size(*dtype) : strides[axis - 1];
    spec.box[axis] = box[axis];
  }
  const unsigned row_bytes = box[0] * byte_size(*dtype);
  is_valid &= row_bytes % 16 == 0 && (spec.swizzle_bytes == 0 || row_bytes <= spec.swizzle_bytes);
  is_valid &= rank == 1 || strides[0] >= extents[0] * byte_size(*dtype);
  STAND_IN_REQUIRE(is_valid, CUDA_ERROR_INVALID_VALUE);
  std::memcpy(map, emulator::encode_tensor_map(spec).bytes.data(), sizeof(*map));
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** extra) {
  if (kIsIdle) return CUDA_SUCCESS;
  STAND_IN_ENTER();
  STAND_IN_REQUIRE(extra == nullptr && (parameters != nullptr || function->program.parameters().empty()),
                   CUDA_ERROR_INVALID_VALUE);
  LaunchShape shape;
  if (const CUresult result = read_shape(config, function, shape); result != CUDA_SUCCESS) return result;
  controls().launches.push_back({config->hStream, current_context(), shape.grid[0], shape.cluster[0]});
  if (const char* hung = std::getenv("STAND_IN_HANG"); hung != nullptr && function->name == hung) {
    std::this_thread::sleep_for(std::chrono::hours(1));
  }

  const auto run = [function, shape, block = gather_parameters(function, parameters)] {
    std::vector<emulator::Buffer> buffers;
    for (const auto& [memory, size] : current_context()->allocations)
      buffers.push_back({"allocation", memory, size});
    try {
      function->program.run(shape, block, buffers, {.sm_count = kSmCount});
    } catch (const Fault& fault) {
      // As on a card, the launch succeeds and a later call reports the fault.
      std::fprintf(stderr, "stand-in driver: %s\n", fault.what());
      current_context()->sticky_error =
          fault.kind() == FaultKind::out_of_bounds ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_LAUNCH_FAILED;
    } catch (const Error&) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
  };
  STAND_IN_REQUIRE_STREAM(config->hStream);
  if (controls().captured_stream == nullptr) return run();
  controls().graph.emplace_back(run);
  return CUDA_SUCCESS;
}

extern "C" void* stand_in_last_stream() { return controls().launches.back().stream; }

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
