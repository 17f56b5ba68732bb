cmake_minimum_required(VERSION 3.22)
project(smalt VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

option(SMALT_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(SMALT_BUILD_PYTHON "Build the Python package" OFF)
option(SMALT_BUILD_FUZZERS "Link the fuzzers, which needs Clang; see scripts/fuzz" OFF)

find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Threads REQUIRED)

include(cmake/Components.cmake)

foreach(component support layout ir lang passes codegen emulator runtime ops bench cli)
  add_subdirectory(src/${component})
endforeach()

include(cmake/Install.cmake)

if(SMALT_BUILD_PYTHON)
  add_subdirectory(src/python)
endif()

if(SMALT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(benchmarks)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()

if(SMALT_BUILD_TESTS OR SMALT_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()
