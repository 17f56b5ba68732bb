smalt_test(ops SOURCES matmul_test.cpp USES smalt_bench)
