# A project of a user's, which finds an installed Smalt.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(smalt 0.1 REQUIRED)
add_executable(matmul_gelu ../../../examples/matmul_gelu.cpp)
target_link_libraries(matmul_gelu PRIVATE smalt::smalt)
