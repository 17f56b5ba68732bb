smalt_test(ir SOURCES ir_test.cpp USES smalt_ir)
