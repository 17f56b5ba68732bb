// The CUDA device, against the stand-in driver that this program is linked to.

#include <cuda.h>

#include <set>

#include "runtime/cuda_driver.h"
#include "stand_in/stand_in.h"
#include "support/tensor_map.h"
#include "testing/kernels.h"

namespace smalt {
namespace {

using stand_in::controls;

static_assert(sizeof(runtime::cuda::LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(sizeof(runtime::cuda::LaunchConfig) == sizeof(CUlaunchConfig));
static_assert(sizeof(runtime::cuda::PoolProperties) == sizeof(CUmemPoolProps));
static_assert(sizeof(TensorMap) == sizeof(CUtensorMap));

#define SAME_OFFSET(Ours, ours, Theirs, theirs) \
  static_assert(offsetof(runtime::cuda::Ours, ours) == offsetof(Theirs, theirs))
SAME_OFFSET(LaunchAttribute, values, CUlaunchAttribute, value);
SAME_OFFSET(LaunchConfig, block, CUlaunchConfig, blockDimX);
SAME_OFFSET(LaunchConfig, shared_bytes, CUlaunchConfig, sharedMemBytes);
SAME_OFFSET(LaunchConfig, stream, CUlaunchConfig, hStream);
SAME_OFFSET(LaunchConfig, attributes, CUlaunchConfig, attrs);
SAME_OFFSET(LaunchConfig, attribute_count, CUlaunchConfig, numAttrs);
SAME_OFFSET(PoolProperties, handle_types, CUmemPoolProps, handleTypes);
SAME_OFFSET(PoolProperties, location_type, CUmemPoolProps, location.type);
SAME_OFFSET(PoolProperties, ordinal, CUmemPoolProps, location.id);

CUcontext current_context() {
  CUcontext context = nullptr;
  EXPECT_EQ(cuCtxGetCurrent(&context), CUDA_SUCCESS);
  return context;
}

/// A fresh context of the caller's own, current for the test.
class CudaDevice : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
    ASSERT_EQ(cuCtxCreate(&context, nullptr, 0, 0), CUDA_SUCCESS);
    controls() = {};
  }
  void TearDown() override {
    EXPECT_EQ(controls().live_allocations, 0);
    EXPECT_EQ(current_context(), context);
    cuCtxPopCurrent(nullptr);
  }

  static void multiply(const Device& device, const Kernel& kernel, int rows = 8, Stream stream = nullptr) {
    const Tensor a = small_integers({rows, 16}, bf16, 1, device);
    const Tensor b = small_integers({16, 264}, bf16, 2, device);
    const Tensor c = Tensor::empty({rows, 264}, f16, device);
    kernel.launch({a, b, c}, {stream});
    EXPECT_EQ(c.to_vector(), host_product(a, b));
  }

  static Kernel matmul(int cluster_blocks = 2) {
    return ops::matmul_kernel({.cluster_blocks = cluster_blocks});
  }

  CUcontext context = nullptr;
};

TEST_F(CudaDevice, IsTheBestDeviceWhenPresent) {
  EXPECT_EQ(Device::best().name(), "cuda:0");
  EXPECT_EQ(Device::best().description(), "Stand-in Hopper (sm_90, 6 SMs)");
  expect_error([] { Device::named("cuda:2"); }, ErrorCode::device_failure, {"no cuda:2"});
  expect_error([] { Device::named("cuda:"); }, ErrorCode::invalid_argument, {"not a device"});
}

TEST_F(CudaDevice, LaunchesAsManyBlocksAsTheDriverSaysFit) {
  multiply(Device::cuda(), matmul(2), 1000);
  EXPECT_EQ(controls().launches.back().blocks, 2 * stand_in::kActiveClusters);
  EXPECT_EQ(controls().launches.back().cluster_blocks, 2);
  multiply(Device::cuda(), matmul(1), 1000);
  EXPECT_EQ(controls().launches.back().blocks, stand_in::kSmCount);
}

TEST_F(CudaDevice, UsesTheCallersContextAndStream) {
  CUstream stream = nullptr;
  ASSERT_EQ(cuStreamCreate(&stream, 0), CUDA_SUCCESS);
  const Kernel kernel = matmul();
  multiply(Device::cuda(), kernel, 8, stream);
  EXPECT_EQ(controls().launches.back().context, context);
  EXPECT_EQ(controls().launches.back().stream, stream);
  multiply(Device::cuda(), kernel);
  EXPECT_EQ(controls().launches.back().stream, nullptr);
  EXPECT_EQ(controls().modules_loaded, 1);

  cuCtxPopCurrent(nullptr);
  multiply(Device::cuda(), kernel);
  EXPECT_NE(controls().launches.back().context, context);
  EXPECT_EQ(controls().modules_loaded, 2);
  EXPECT_EQ(current_context(), nullptr);
  cuCtxPushCurrent(context);
}

TEST_F(CudaDevice, AGraphCapturedOnAnotherStreamReplaysWithNewData) {
  const Device device = Device::cuda();
  // The product takes scratch memory for its splits.
  const Tensor a = filled({4, 2048}, bf16, 1, device), b = small_integers({2048, 64}, bf16, 1, device);
  const Tensor c = filled({4, 64}, f32, NAN, device);
  ops::matmul(a, b, {.out = c});
  const std::vector<float> before = c.to_vector();

  CUstream stream = nullptr;
  ASSERT_EQ(cuStreamCreate(&stream, 0), CUDA_SUCCESS);
  a.assign(small_integers(a.shape(), bf16, 2).to_vector());
  controls().captured_stream = stream;
  ops::matmul(a, b, {.out = c, .stream = stream});
  controls().captured_stream = nullptr;
  EXPECT_EQ(controls().graph.size(), 3);
  EXPECT_EQ(c.to_vector(), before);

  a.assign(small_integers(a.shape(), bf16, 3).to_vector());
  for (const auto& node : controls().graph) node();
  EXPECT_EQ(c.to_vector(), host_product(a, b));
}

TEST_F(CudaDevice, ReportsTheFailureOfEveryCall) {
  std::set<std::string> failed;
  for (int call = 1;; ++call) {
    controls().calls_until_failure = call;
    try {
      const Device device = Device::cuda();
      device.time_each(1, [&](int) { multiply(device, matmul()); });
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), HasSubstr(controls().failed_call.substr(0, 10)));
      ASSERT_THAT(error.what(), HasSubstr("CUDA_ERROR_UNKNOWN"));
      failed.insert(controls().failed_call);
      continue;
    }
    ASSERT_GT(std::exchange(controls().calls_until_failure, -1), 0)
        << controls().failed_call << " failed unnoticed";
    break;
  }
  EXPECT_THAT(failed, ::testing::IsSupersetOf({"cuLaunchKernelEx", "cuTensorMapEncodeTiled",
                                               "cuModuleLoadDataEx", "cuFuncGetParamInfo"}));
}

TEST_F(CudaDevice, AKernelsFaultSurfacesAsAFault) {
  const Device device = Device::cuda();
  const Tensor small = Tensor::empty({4}, f32, device);
  Kernel([](Ref out) { store(out.tile({1}, {4}), 1); })(Tensor::view(small.data(), {8}, f32, device));
  expect_error([&] { device.synchronize(); }, ErrorCode::kernel_fault,
               {"out_of_bounds", "CUDA_ERROR_ILLEGAL_ADDRESS"});
}

TEST_F(CudaDevice, RefusesMixedDevicesAndOtherArchitectures) {
  const Tensor on_gpu = filled({8, 8}, bf16, 1, Device::cuda());
  expect_error([&] { ops::matmul(on_gpu, filled({8, 8}, bf16, 1)); }, ErrorCode::invalid_argument,
               {"cuda:0", "emulator"});
  expect_error([&] { multiply(Device::cuda(1), matmul()); }, ErrorCode::unsupported_target,
               {"Stand-in Volta (sm_70"});
  expect_error([] { Tensor::empty({int64_t{1} << 40}, f32, Device::cuda()); }, ErrorCode::device_failure,
               {"OUT_OF_MEMORY"});
}

TEST_F(CudaDevice, EmptyTensorsReachNoCallThatRefusesThem) {
  const Device device = Device::cuda();
  EXPECT_THAT(ops::matmul(Tensor::empty({4, 0}, f16, device), Tensor::empty({0, 8}, f16, device)).to_vector(),
              Each(0));
  EXPECT_THAT(ops::matmul(Tensor::empty({0, 8}, f16, device), filled({8, 8}, f16, 1, device)).to_vector(),
              IsEmpty());
  EXPECT_EQ(controls().launches.size(), 1);
}

}  // namespace
}  // namespace smalt
