file(GLOB cuda_include ${SMALT_VENV}/lib/python*/site-packages/nvidia/cu13/include)
if(NOT cuda_include)
  message(FATAL_ERROR "The tests need cuda.h in ${SMALT_VENV}. Run scripts/setup, or pass -DSMALT_BUILD_TESTS=OFF.")
endif()

# libcuda.so.1, in a folder of its own for LD_LIBRARY_PATH. It answers for cuBLAS too.
add_library(stand_in_driver SHARED contexts.cpp cublas.cpp kernels.cpp)
target_include_directories(stand_in_driver PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(stand_in_driver SYSTEM PUBLIC ${cuda_include})
target_link_libraries(stand_in_driver PRIVATE smalt_emulator)
target_link_options(stand_in_driver PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(stand_in_driver PROPERTIES
  OUTPUT_NAME cuda
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/stand_in/lib)
