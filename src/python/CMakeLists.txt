find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The build folder's python/ holds the whole package, for PYTHONPATH.
set(package ${PROJECT_BINARY_DIR}/python/smalt)
file(MAKE_DIRECTORY ${package}/bench)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python/smalt ${PROJECT_SOURCE_DIR}/python/smalt/*.py)
foreach(module IN LISTS modules ITEMS py.typed)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/smalt/${module} ${package}/${module} SYMBOLIC)
endforeach()

nanobind_add_module(smalt_python NB_SUPPRESS_WARNINGS NOMINSIZE
  arrays.cpp basics.cpp blackwell.cpp control.cpp hardware.cpp indexing.cpp kernels.cpp layouts.cpp ops.cpp refs.cpp tensors.cpp
  tuning.cpp values.cpp xla.cpp)
smalt_expose_headers(smalt_python python)
target_link_libraries(smalt_python PRIVATE smalt_shared)
target_compile_definitions(smalt_python PRIVATE SMALT_VERSION="${PROJECT_VERSION}")
target_precompile_headers(smalt_python PRIVATE <Python.h> <algorithm> <functional> <memory> <span> <variant>
  <nanobind/nanobind.h> <nanobind/stl/optional.h> <nanobind/stl/string.h> <nanobind/stl/vector.h>)
set_target_properties(smalt_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH $ORIGIN/lib)

nanobind_add_stub(smalt_python_stubs MODULE smalt._native INCLUDE_PRIVATE OUTPUT ${package}/_native.pyi
  PYTHON_PATH ${PROJECT_BINARY_DIR}/python DEPENDS smalt_python)

if(SKBUILD)
  install(TARGETS smalt_python DESTINATION .)
  install(FILES ${package}/_native.pyi DESTINATION .)
endif()
