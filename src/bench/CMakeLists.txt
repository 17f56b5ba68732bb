smalt_component(bench SOURCES attention_case.cpp case.cpp cublas.cpp matmul_case.cpp row_case.cpp timing.cpp USES api runtime)
target_link_libraries(smalt_bench PUBLIC smalt::smalt PRIVATE ${CMAKE_DL_LIBS})
