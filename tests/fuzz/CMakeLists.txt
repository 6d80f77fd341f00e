# The targets serve two programs: test_fuzz_inputs, and the fuzzer that tools/fuzz.sh builds.
option(LOCKSTEP_FUZZ "Build the fuzzer (needs clang's libFuzzer)" OFF)

file(GLOB target_sources CONFIGURE_DEPENDS targets/*.c)
add_library(fuzz_targets OBJECT inputs.c exits.c ../support/models.c ${target_sources})
target_compile_definitions(fuzz_targets PRIVATE load_model=load_test_model) # the command has one too
target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(fuzz_targets PUBLIC test_support)
target_link_options(fuzz_targets PUBLIC LINKER:--wrap=process_fail,--wrap=ls_table_open)

# As an archive, the command gives its parsers and leaves its main() behind.
add_library(command_parts STATIC)
target_link_libraries(command_parts PRIVATE lockstep_cli)
target_link_libraries(test_fuzz_inputs PRIVATE fuzz_targets command_parts lockstep_internal)

if(LOCKSTEP_FUZZ)
  target_compile_options(lockstep_internal PRIVATE -fsanitize=fuzzer-no-link)
  target_compile_options(lockstep_cli PRIVATE -fsanitize=fuzzer-no-link)
  add_executable(fuzzer fuzzer.c mutator.c)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_targets command_parts lockstep_internal)
endif()
