smalt_component(ops
  SOURCES
    attention.cpp
    attention_backward.cpp
    attention_parts.cpp
    common.cpp
    decoding.cpp
    formats.cpp
    grouped.cpp
    matmul.cpp
    matmul_choice.cpp
    norms.cpp
    product.cpp
    quantized.cpp
    row.cpp
    structured.cpp
  USES api)

# What a user's program links.
add_library(smalt INTERFACE)
target_link_libraries(smalt INTERFACE smalt_api $<LINK_ONLY:smalt_ops>)
add_library(smalt::smalt ALIAS smalt)

# The same as one shared library, which is what gets installed.
add_library(smalt_shared SHARED)
foreach(component support layout ir lang passes codegen emulator runtime ops)
  target_sources(smalt_shared PRIVATE $<TARGET_OBJECTS:smalt_${component}>)
endforeach()
target_link_libraries(smalt_shared PRIVATE fmt::fmt hwy::hwy Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(smalt_shared PRIVATE LINKER:-Bsymbolic-functions)
target_include_directories(smalt_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(smalt_shared INTERFACE cxx_std_20)
set_target_properties(smalt_shared PROPERTIES OUTPUT_NAME smalt EXPORT_NAME smalt LINKER_LANGUAGE CXX)
