smalt_test(codegen SOURCES codegen_test.cpp USES smalt::smalt)
