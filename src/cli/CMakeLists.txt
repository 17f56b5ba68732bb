smalt_component(cli
  SOURCES
    bench_command.cpp
    compile_command.cpp
    device_options.cpp
    devices_command.cpp
    explain_command.cpp
    layout_command.cpp
    output.cpp
    problem_options.cpp
    run_command.cpp
    verify_command.cpp
  USES bench)
target_link_libraries(smalt_cli PUBLIC CLI11::CLI11 PRIVATE nlohmann_json::nlohmann_json)
# CLI11 is header-only and slow to compile, so the commands share one translation unit.
set_target_properties(smalt_cli PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_executable(smalt_command main.cpp)
target_link_libraries(smalt_command PRIVATE smalt_cli)
target_compile_definitions(smalt_command PRIVATE SMALT_VERSION="${PROJECT_VERSION}")
set_target_properties(smalt_command PROPERTIES OUTPUT_NAME smalt EXPORT_NAME command)
