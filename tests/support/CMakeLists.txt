smalt_test(support SOURCES float_format_test.cpp USES smalt_support)

add_custom_command(OUTPUT catalogue_test.cpp
  COMMAND ${SMALT_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/catalogue_examples.py $<TARGET_FILE:smalt_command> catalogue_test.cpp
  DEPENDS smalt_command catalogue_examples.py)
smalt_test(catalogue SOURCES ${CMAKE_CURRENT_BINARY_DIR}/catalogue_test.cpp USES smalt::smalt)
target_compile_options(catalogue_test PRIVATE -Wno-unused)
