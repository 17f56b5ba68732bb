smalt_test(lang
  SOURCES casts_test.cpp elementwise_test.cpp hardware_test.cpp mma_test.cpp products_test.cpp references_test.cpp
    trace_test.cpp views_test.cpp
  USES smalt::smalt)
