# The command is compiled against the public headers alone.
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
add_library(lockstep_cli OBJECT ${cli_sources})
target_include_directories(lockstep_cli PRIVATE include cli)
target_link_libraries(lockstep_cli PRIVATE PkgConfig::JANSSON PkgConfig::UTF8PROC)

# It holds the library's objects, so the one file can be copied anywhere.
add_executable(lockstep_command)
target_link_libraries(lockstep_command PRIVATE lockstep_cli lockstep_internal)
set_target_properties(lockstep_command PROPERTIES OUTPUT_NAME lockstep)

if(LOCKSTEP_TESTS)
  file(GLOB example_sources CONFIGURE_DEPENDS examples/*.c)
  foreach(source ${example_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(example_${name} ${source})
    target_link_libraries(example_${name} PRIVATE lockstep m)
    list(APPEND examples example_${name})
  endforeach()

  # Deferred, because these targets are made later, in tests/.
  function(prepare_cli_tests)
    get_directory_property(command_tests DIRECTORY tests BUILDSYSTEM_TARGETS)
    list(FILTER command_tests INCLUDE REGEX "^test_cli_")
    foreach(test ${command_tests})
      add_dependencies(${test} lockstep_command)
    endforeach()
    add_dependencies(test_cli_examples ${examples})
    target_sources(test_cli_decimal PRIVATE ${PROJECT_SOURCE_DIR}/cli/decimal.c)
    target_include_directories(test_cli_decimal PRIVATE ${PROJECT_SOURCE_DIR}/cli)
  endfunction()
  cmake_language(DEFER CALL prepare_cli_tests)
endif()
