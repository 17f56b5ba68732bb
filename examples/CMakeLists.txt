add_executable(matmul_gelu matmul_gelu.cpp)
target_link_libraries(matmul_gelu PRIVATE smalt::smalt)
add_test(NAME examples.matmul_gelu COMMAND matmul_gelu)
