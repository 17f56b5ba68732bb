smalt_component(runtime
  SOURCES
    argument_pack.cpp
    assembler.cpp
    call.cpp
    cuda_device.cpp
    cuda_driver.cpp
    device.cpp
    disk_cache.cpp
    dry_device.cpp
    emulated_device.cpp
    json_node.cpp
    kernel.cpp
    launch_file.cpp
    specialization.cpp
    tensor.cpp
    tensor_facts.cpp
    timeline.cpp
    tuner.cpp
  USES lang passes codegen emulator)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
target_include_directories(smalt_runtime SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(smalt_runtime PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# The public API alone: the headers of include/smalt and the code behind them.
add_library(smalt_api INTERFACE)
target_include_directories(smalt_api INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(smalt_api INTERFACE $<LINK_ONLY:smalt_runtime>)
target_compile_features(smalt_api INTERFACE cxx_std_20)
