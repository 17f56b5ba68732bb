smalt_test(passes SOURCES accumulators_test.cpp epilogues_test.cpp padding_test.cpp pipelines_test.cpp random_kernels_test.cpp USES smalt::smalt)
