smalt_test(lang SOURCES elementwise_test.cpp mma_test.cpp references_test.cpp trace_test.cpp USES smalt::smalt)
