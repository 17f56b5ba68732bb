smalt_component(ops SOURCES attention.cpp common.cpp matmul.cpp rows.cpp USES api)

# What a user's program links.
add_library(smalt INTERFACE)
target_link_libraries(smalt INTERFACE smalt_api $<LINK_ONLY:smalt_ops>)
add_library(smalt::smalt ALIAS smalt)
