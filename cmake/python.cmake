# The compiled half of the Python package, as the install component "python". pip builds it through pyproject.toml,
# and tools/check-python.sh takes it from an ordinary build. Only installing it needs Python, with cffi.
if(NOT PROJECT_IS_TOP_LEVEL OR NOT TARGET lockstep_cli)
  return()
endif()
set(python $<IF:$<BOOL:${SKBUILD}>,${Python_EXECUTABLE},python3>)

# The command once more, without its own copy of the library.
add_executable(lockstep_python_command EXCLUDE_FROM_ALL)
target_link_libraries(lockstep_python_command PRIVATE lockstep_cli lockstep m)
set_target_properties(lockstep_python_command PROPERTIES OUTPUT_NAME lockstep RUNTIME_OUTPUT_DIRECTORY python)
lockstep_find_modules_in(lockstep_python_command $ORIGIN)

set(only_when_asked COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS lockstep LIBRARY DESTINATION lockstep NAMELINK_SKIP ${only_when_asked})
install(TARGETS lockstep_python_command DESTINATION lockstep ${only_when_asked})
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
  [[${python}]] [[${PROJECT_SOURCE_DIR}/python/write_ffi.py]] [[${CMAKE_C_COMPILER}]] [[${PROJECT_SOURCE_DIR}/include]]
  $<TARGET_SONAME_FILE_NAME:lockstep> \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/lockstep/_ffi.py\")" ${only_when_asked})
