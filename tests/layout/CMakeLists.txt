smalt_test(layout SOURCES algebra_test.cpp fragments_test.cpp shapes_test.cpp shared_layout_test.cpp USES smalt_layout nlohmann_json::nlohmann_json)
target_compile_definitions(layout_test PRIVATE SMALT_ORACLE="${CMAKE_CURRENT_SOURCE_DIR}/oracle")
