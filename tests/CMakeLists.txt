pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PUBLIC LS_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                               LS_BINARY_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(test_support PUBLIC lockstep_internal PkgConfig::CMOCKA)

# Each test_NAME.c is one program and one test.
file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

add_executable(dump_pass dump_pass.c)
target_link_libraries(dump_pass PRIVATE test_support)

add_subdirectory(fuzz)

target_sources(test_faults PRIVATE faults/faults.c)
foreach(call json_loadb mmap64 munmap open64 fopen64 opendir read pread64 write fsync flock mkdir mkdtemp mkostemp64
             rename renameat renameat2)
  target_link_options(test_faults PRIVATE LINKER:--wrap=${call})
endforeach()
