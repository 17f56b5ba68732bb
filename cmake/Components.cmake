# Fusing a multiply and an add would make the emulator's results depend on the host processor.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -ffp-contract=off)
# The library's kernels name their source files in messages and in PTX.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

# smalt_component(NAME SOURCES file... [USES component...])
#
# Makes the folder src/NAME the static library smalt_NAME. Its headers are reachable as "NAME/file.h" only
# from targets that link it, so an include against the arrows of docs/architecture.md does not compile.
function(smalt_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  set(headers ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${headers}/${name} SYMBOLIC)
  list(TRANSFORM arg_USES PREPEND smalt_)

  add_library(smalt_${name} STATIC ${arg_SOURCES})
  target_include_directories(smalt_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${headers})
  target_link_libraries(smalt_${name} PUBLIC ${arg_USES} fmt::fmt)
endfunction()
