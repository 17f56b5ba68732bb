add_executable(print_ptx print_ptx.cpp)
target_link_libraries(print_ptx PRIVATE smalt::smalt)
set_target_properties(print_ptx PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Those of PyTorch and JAX are skipped unless scripts/setup-frameworks has installed them.
foreach(part "python;.;--ignore=frameworks" "python.frameworks;frameworks")
  list(POP_FRONT part name)
  add_test(NAME ${name} COMMAND ${SMALT_PYTHON} -B -m pytest -q -p no:cacheprovider ${part}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 5 ENVIRONMENT
    "SMALT_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/examples")
endforeach()
