# Every build with tests compiles the harnesses, so that they keep up with the code. scripts/fuzz links and runs them.
foreach(name ptx launch_file)
  add_library(${name}_harness OBJECT ${name}_fuzzer.cpp)
  target_include_directories(${name}_harness PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name}_harness PUBLIC smalt_support)
endforeach()

if(SMALT_BUILD_FUZZERS)
  add_executable(ptx_fuzzer)
  target_link_libraries(ptx_fuzzer PRIVATE ptx_harness smalt_emulator -fsanitize=fuzzer)

  # The whole runtime would bring the compiler with it.
  set(runtime ${PROJECT_SOURCE_DIR}/src/runtime)
  add_executable(launch_file_fuzzer ${runtime}/argument_pack.cpp ${runtime}/json_node.cpp ${runtime}/launch_file.cpp)
  target_link_libraries(launch_file_fuzzer PRIVATE launch_file_harness nlohmann_json::nlohmann_json -fsanitize=fuzzer)
endif()
