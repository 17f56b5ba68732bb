smalt_component(
  emulator
  SOURCES
    checks/accessor.cpp
    checks/clock.cpp
    checks/register_state.cpp
    checks/release_graph.cpp
    checks/reports.cpp
    checks/shadow.cpp
    checks/spin_watch.cpp
    checks/tensor_history.cpp
    checks/tensor_map_fences.cpp
    checks/warp_order.cpp
    decode/builder.cpp
    decode/decoder.cpp
    decode/data_flow.cpp
    instructions/atomics.cpp
    instructions/barriers_and_fences.cpp
    instructions/bulk_copies.cpp
    instructions/comparisons.cpp
    instructions/control_flow.cpp
    instructions/conversions.cpp
    instructions/cp_async.cpp
    instructions/float_arithmetic.cpp
    instructions/instruction_set.cpp
    instructions/integer_arithmetic.cpp
    instructions/launch_control.cpp
    instructions/loads_and_stores.cpp
    instructions/matrix_tile.cpp
    instructions/mbarrier.cpp
    instructions/moves.cpp
    instructions/printing.cpp
    instructions/tcgen05.cpp
    instructions/tcgen05_mma.cpp
    instructions/tensor_core.cpp
    instructions/tensor_maps.cpp
    instructions/tensor_product.cpp
    instructions/warp_collectives.cpp
    instructions/warp_matrices.cpp
    instructions/wgmma.cpp
    instructions/wmma.cpp
    machine/barriers.cpp
    machine/block.cpp
    machine/cluster.cpp
    machine/copy_queue.cpp
    machine/grid.cpp
    machine/interpreter.cpp
    machine/launch.cpp
    machine/memory.cpp
    machine/occupancy.cpp
    machine/profiler.cpp
    machine/tensor_memory.cpp
    machine/warp.cpp
    machine/warpgroup.cpp
    numeric/lane_kernels.cpp
    numeric/types.cpp
    numeric/warp_kernels.cpp
    program.cpp
    syntax/lexer.cpp
    syntax/parser.cpp
  USES support)
target_link_libraries(smalt_emulator PRIVATE hwy::hwy Threads::Threads)

# The kernels are plain loops over a warp, which the compiler must turn into vector code for each of Highway's
# targets. Hosts without AVX2 use the instructions' scalar definitions, which saves compiling them twice more.
set_source_files_properties(
  numeric/lane_kernels.cpp numeric/warp_kernels.cpp
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON
             COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-O3>;-fno-math-errno;-fno-trapping-math"
             COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)")
