smalt_test(ops SOURCES library_test.cpp matmul_test.cpp shipped_test.cpp USES smalt_bench)
