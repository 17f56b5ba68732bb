smalt_test(support SOURCES float_format_test.cpp USES smalt_support)
