cmake_minimum_required(VERSION 3.21)
project(lockstep VERSION 0.1.0 LANGUAGES C)

option(LOCKSTEP_DOWNLOADS "Download models from the Hugging Face hub (needs libcurl)" ON)
option(LOCKSTEP_TESTS "Build the tests (needs cmocka), the examples and the benchmarks" OFF)
option(LOCKSTEP_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The same bits everywhere: the compiler may neither contract nor reorder arithmetic.
add_compile_options(-ffp-contract=off -fno-fast-math -fno-math-errno)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes $<$<BOOL:${LOCKSTEP_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc libxxhash zlib)
find_library(CSV_LIBRARY csv REQUIRED)

# Tests link these objects directly, so they reach what the shared library hides.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/kernels/simd/")
add_library(lockstep_internal OBJECT ${sources})
target_include_directories(lockstep_internal PUBLIC include src)
target_compile_definitions(lockstep_internal PRIVATE LS_VERSION="${PROJECT_VERSION}")
target_link_libraries(lockstep_internal PUBLIC PkgConfig::JANSSON PkgConfig::LIBRARIES ${CSV_LIBRARY}
                                               Threads::Threads m)

include(cmake/kernels.cmake)
include(cmake/downloads.cmake)
include(cmake/images.cmake)

add_library(lockstep SHARED)
target_link_libraries(lockstep PRIVATE lockstep_internal)
target_include_directories(lockstep PUBLIC include)

include(cmake/mpi.cmake)
include(cmake/cli.cmake)

if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
