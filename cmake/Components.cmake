# Fusing a multiply and an add would make the emulator's results depend on the host processor.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -ffp-contract=off)
# Without this, position-independent code cannot inline small functions.
add_compile_options(-fno-semantic-interposition)
# The library's kernels name their source files in messages and in PTX.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

# Parsing these would be half the time of a build.
add_library(smalt_headers OBJECT ${CMAKE_CURRENT_LIST_DIR}/precompiled.cpp)
target_link_libraries(smalt_headers PRIVATE fmt::fmt)
target_precompile_headers(smalt_headers PRIVATE
  <algorithm> <deque> <functional> <map> <memory> <mutex> <numeric> <optional> <span> <string> <unordered_map>
  <unordered_set> <variant> <vector> <fmt/format.h> <fmt/ranges.h>)

function(smalt_expose_headers target folder)
  set(headers ${PROJECT_BINARY_DIR}/include/${folder})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${headers}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/include ${headers})
endfunction()

# smalt_component(NAME SOURCES file... [USES component...])
#
# Makes the folder src/NAME the static library smalt_NAME. Its headers are reachable as "NAME/file.h" only
# from targets that link it, so an include against the arrows of docs/architecture.md does not compile.
function(smalt_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  list(TRANSFORM arg_USES PREPEND smalt_)

  add_library(smalt_${name} STATIC ${arg_SOURCES})
  smalt_expose_headers(smalt_${name} ${name})
  target_link_libraries(smalt_${name} PUBLIC ${arg_USES} fmt::fmt)
  target_precompile_headers(smalt_${name} REUSE_FROM smalt_headers)
endfunction()
