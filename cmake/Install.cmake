# One shared library, the headers and the command. fmt and Highway travel with them, so that the folder works on
# a machine that has only the C and C++ runtimes.
include(CMakePackageConfigHelpers)

set_target_properties(smalt_shared PROPERTIES INSTALL_RPATH $ORIGIN/smalt)
set_target_properties(smalt_command PROPERTIES INSTALL_RPATH $ORIGIN/../lib/smalt)
install(TARGETS smalt_shared smalt_command EXPORT smalt RUNTIME_DEPENDENCY_SET bundled
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(RUNTIME_DEPENDENCY_SET bundled PRE_INCLUDE_REGEXES "^lib(fmt|hwy)" PRE_EXCLUDE_REGEXES ".*"
  DESTINATION lib/smalt)
install(DIRECTORY include/smalt DESTINATION include)

install(EXPORT smalt NAMESPACE smalt:: FILE smaltConfig.cmake DESTINATION lib/cmake/smalt)
write_basic_package_version_file(smaltConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/smaltConfigVersion.cmake DESTINATION lib/cmake/smalt)
