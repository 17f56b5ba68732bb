smalt_test(runtime SOURCES assembler_test.cpp kernel_test.cpp load_test.cpp USES smalt::smalt)
add_subdirectory(../docs ${PROJECT_BINARY_DIR}/tests/docs)
smalt_test(cuda SOURCES cuda_device_test.cpp USES smalt::smalt smalt_runtime stand_in_driver)
