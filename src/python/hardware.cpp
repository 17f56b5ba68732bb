#include "python/exposed.h"

namespace smalt::python {
namespace {

struct PythonRole {
  int warps;
  int registers;
  nb::object body;
};

std::optional<Value> value_in(const std::optional<PythonValue>& given) {
  return given ? std::optional(*given->contents) : std::nullopt;
}

void bind_threads(nb::module_& module) {
  nb::class_<PythonRole>(module, "Role",
                         "Warps with code of their own. With 0 registers, they keep an equal share.")
      .def(nb::init<int, int, Body>(), "warps"_a, "registers"_a, "body"_a);
  module
      .def(
          "specialize",
          [](const std::vector<PythonRole>& given) {
            std::vector<Role> roles;
            for (const PythonRole& role : given)
              roles.push_back({role.warps, role.registers, [&] { role.body(); }});
            specialize(roles, here());
          },
          "roles"_a, "Gives the block's warps to the roles, in order. It is the kernel's last statement.")
      .def("warp_index", exposed(&warp_index), "Within the role.")
      .def("block_index", exposed(&block_index), "Within the launch.")
      .def("block_count", exposed(&block_count), "Of the launch.")
      .def("cluster_rank", exposed(&cluster_rank), "The block's place in its cluster.");
}

void bind_shared_memory(nb::module_& module) {
  nb::class_<SharedSpec>(module, "SharedSpec",
                         "A buffer for `shared_union`; the arguments are those of `shared`.")
      .def(
          "__init__",
          [](SharedSpec* self, const ShapeLike& shape, DType dtype, int swizzle, bool is_column_major) {
            new (self) SharedSpec{shape_of(shape), dtype, {swizzle, is_column_major}};
          },
          "shape"_a, "dtype"_a, nb::kw_only(), "swizzle"_a = 128, "is_column_major"_a = false);
  module
      .def(
          "shared",
          [](const ShapeLike& shape, DType dtype, int swizzle, bool is_column_major) {
            return shared(shape_of(shape), dtype, {swizzle, is_column_major}, here());
          },
          "shape"_a, "dtype"_a, nb::kw_only(), "swizzle"_a = 128, "is_column_major"_a = false,
          "A buffer that lasts for the whole kernel. Axes before the last two count matrices.")
      .def("shared_union", exposed(&shared_union), "groups"_a,
           "Groups of buffers that occupy the same memory.");
}

void bind_synchronization(nb::module_& module) {
  nb::enum_<Handover>(module, "Handover", "Whether a barrier between blocks also hands over ordinary stores.")
      .value("signal_only", Handover::signal_only)
      .value("stores", Handover::stores);
  nb::class_<Barrier>(module, "Barrier",
                      "An mbarrier. Every thread that reaches one of its calls performs it.")
      .def("arrive", exposed(&Barrier::arrive), "Counts as one arrival.")
      .def("arrive_expecting", exposed(&Barrier::arrive_expecting), "bytes"_a,
           "Arrives, and makes the phase also wait for copies of that many bytes.")
      .def("arrive_in", exposed(&Barrier::arrive_in), "cluster_rank"_a, "handover"_a = Handover::stores,
           "Arrives at the same barrier in a block of the cluster.")
      .def("arrive_after_cp_async", exposed(&Barrier::arrive_after_cp_async),
           "Arrives once the thread's copies have landed.")
      .def("wait", exposed(&Barrier::wait), "parity"_a, "from_other_blocks"_a = Handover::signal_only,
           "Waits for the phase of this parity. A new barrier has completed parity 1.")
      .def("test", exposed(&Barrier::test), "parity"_a, "Whether that phase has completed.");
  nb::class_<Barriers>(module, "Barriers", "Barriers that are ready before the kernel's first statement.")
      .def(
          "__init__",
          [](Barriers* self, int count, int arrivals) { new (self) Barriers(count, arrivals, here()); },
          "count"_a, "arrivals"_a)
      .def("__getitem__", exposed(&Barriers::operator[]));
  module.def("sync_threads", exposed(&sync_threads), "Waits for all threads of the role.")
      .def("sync_cluster", exposed(&sync_cluster), "Waits for all threads of the cluster.")
      .def("sync_named", exposed(&sync_named), "number"_a, "warps"_a,
           "Barrier 0 to 5, between warps of any roles.")
      .def("arrive_named", exposed(&arrive_named), "number"_a, "warps"_a, "`sync_named` without the wait.")
      .def("fence_async_proxy", exposed(&fence_async_proxy),
           "Orders ordinary accesses with those of TMA and the tensor cores.")
      .def("signal_semaphore", exposed(&signal_semaphore), "counter"_a, "amount"_a = 1,
           "Adds to an i32 of a tensor once all the role's threads are here, and releases their stores.")
      .def("wait_semaphore", exposed(&wait_semaphore), "counter"_a, "value"_a,
           "Waits until the counter reaches `value`.")
      .def("wait_for_prior_kernel", exposed(&wait_for_prior_kernel),
           "Lets this kernel start early, and waits here.")
      .def("launch_next_kernel", exposed(&launch_next_kernel), "Lets the next kernel start early.");
}

void bind_copies(nb::module_& module) {
  module
      .def(
          "tma_load",
          [](const Ref& destination, const Ref& source, const Barrier& barrier, bool multicast,
             bool is_leader_tracked, const std::optional<PythonValue>& tensor_map) {
            tma_load(destination, source, barrier,
                     {.multicast = multicast,
                      .is_leader_tracked = is_leader_tracked,
                      .tensor_map = value_in(tensor_map)},
                     here());
          },
          "destination"_a, "source"_a, "barrier"_a, nb::kw_only(), "multicast"_a = false,
          "is_leader_tracked"_a = false, "tensor_map"_a = nb::none(),
          "Completes the destination's size in bytes on the barrier.")
      .def(
          "tma_store",
          [](const Ref& destination, const Ref& source, std::optional<Atomic> reduction,
             const std::optional<PythonValue>& tensor_map) {
            tma_store(destination, source, {.reduction = reduction, .tensor_map = value_in(tensor_map)},
                      here());
          },
          "destination"_a, "source"_a, nb::kw_only(), "reduction"_a = nb::none(), "tensor_map"_a = nb::none(),
          "Starts a copy from shared memory.")
      .def("can_tma_load", exposed(&can_tma_load), "destination"_a, "source"_a,
           "Whether `tma_load` can do this copy.")
      .def("tma_prefetch", exposed(&tma_prefetch), "source"_a, "Brings a tile into the L2 cache.")
      .def("tma_commit", exposed(&tma_commit), "Ends a group of stores.")
      .def("tma_wait_read", exposed(&tma_wait_read), "pending"_a,
           "Until at most so many groups have yet to read their source.")
      .def("tma_wait", exposed(&tma_wait), "pending"_a, "Until at most so many groups have yet to finish.")
      .def("make_tensor_map", exposed(&make_tensor_map), "tile"_a, "staged"_a, "workspace"_a,
           "A tensor map made on the device, which clips at a run-time slice.")
      .def("cp_async", exposed(&cp_async), "destination"_a, "source"_a,
           "All threads of the role copy a tile.")
      .def("cp_async_commit", exposed(&cp_async_commit), "Ends a group of copies.")
      .def("cp_async_wait", exposed(&cp_async_wait), "pending"_a,
           "Until at most so many groups have yet to land.")
      .def("store_async", exposed(&store_async), "destination"_a, "value"_a, "cluster_rank"_a, "barrier"_a,
           "Stores to another block's memory, counted on its barrier.");
}

}  // namespace

void bind_hardware(nb::module_& module) {
  bind_threads(module);
  bind_shared_memory(module);
  bind_synchronization(module);
  bind_copies(module);
  module
      .def("mma_sync", exposed(&mma_sync), "accumulator"_a, "a"_a, "b"_a,
           "accumulator += a b, by warps, at once.")
      .def("wgmma", exposed(&wgmma), "accumulator"_a, "a"_a, "b"_a,
           "Starts accumulator += a b on Hopper's warpgroups.")
      .def("wgmma_fence", exposed(&wgmma_fence),
           "Orders earlier accesses to registers before the next wgmma.")
      .def("wgmma_commit", exposed(&wgmma_commit), "Ends a group of wgmma.")
      .def("wgmma_wait", exposed(&wgmma_wait), "pending"_a, "Until at most so many groups are running.");
}

}  // namespace smalt::python
