# The targets serve two programs: test_fuzz_inputs, and the fuzzer that tools/fuzz.sh builds.
option(LOCKSTEP_FUZZ "Build the fuzzer (needs clang's libFuzzer)" OFF)

file(GLOB target_sources CONFIGURE_DEPENDS targets/*.c)
if(NOT LOCKSTEP_DOWNLOADS)
  list(FILTER target_sources EXCLUDE REGEX "/hub.c$")
endif()
if(NOT LOCKSTEP_SERVE)
  list(FILTER target_sources EXCLUDE REGEX "/requests.c$")
endif()
add_library(fuzz_targets OBJECT inputs.c exits.c ../support/models.c ${target_sources})
target_compile_definitions(fuzz_targets PRIVATE load_model=load_test_model) # the command has one too
target_compile_definitions(fuzz_targets PRIVATE LS_SERVE=$<BOOL:${LOCKSTEP_SERVE}>)
target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(fuzz_targets PUBLIC test_support)

# With these replaced, no input can end the process, start another, or reach the network.
foreach(call process_fail process_exit print_and_free ls_table_open ls_table_close ls_make_folders children_begin
             child_start child_await workshop_lasting_input shell_measure ls_http_open ls_http_send ls_http_now)
  target_link_options(fuzz_targets PUBLIC LINKER:--wrap=${call})
endforeach()

# As an archive, the command gives its parsers and leaves its main() behind.
add_library(command_parts STATIC)
target_link_libraries(command_parts PRIVATE lockstep_cli)
target_link_libraries(test_fuzz_inputs PRIVATE fuzz_targets command_parts lockstep_internal)

if(LOCKSTEP_FUZZ)
  target_compile_options(lockstep_internal PRIVATE -fsanitize=fuzzer-no-link)
  target_compile_options(lockstep_cli PRIVATE -fsanitize=fuzzer-no-link)
  add_executable(fuzzer fuzzer.c mutator.c)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer LINKER:--wrap=json_object_get)
  target_link_libraries(fuzzer PRIVATE fuzz_targets command_parts lockstep_internal)
endif()
