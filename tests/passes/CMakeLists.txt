smalt_test(passes SOURCES epilogues_test.cpp pipelines_test.cpp USES smalt::smalt)
