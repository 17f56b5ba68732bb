smalt_test(runtime SOURCES assembler_test.cpp kernel_test.cpp USES smalt::smalt)
smalt_test(cuda SOURCES cuda_device_test.cpp USES smalt::smalt smalt_runtime stand_in_driver)
