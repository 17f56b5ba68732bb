find_package(GTest REQUIRED)
include(GoogleTest)

# scripts/setup puts Python with NumPy, NVIDIA's assembler and the CUDA headers in .venv.
set(SMALT_VENV ${PROJECT_SOURCE_DIR}/.venv CACHE PATH "The virtual environment that holds the tests' tools")
set(SMALT_PYTHON ${SMALT_VENV}/bin/python)

# smalt_test(NAME SOURCES file... USES target...) builds the GoogleTest program NAME_test.
function(smalt_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_executable(${name}_test ${arg_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name}_test PRIVATE SMALT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name}_test PRIVATE ${arg_USES} GTest::gmock GTest::gtest_main)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
endfunction()

foreach(folder support layout ir lang passes codegen stand_in runtime ops emulator corpus)
  add_subdirectory(${folder})
endforeach()

if(SMALT_BUILD_PYTHON)
  add_subdirectory(python)
endif()

# These drive the built programs, with pytest.
foreach(folder emulator cli tools)
  add_test(NAME ${folder} COMMAND ${SMALT_PYTHON} -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT SMALT_BUILD=${PROJECT_BINARY_DIR})
endforeach()
