cmake_minimum_required(VERSION 3.21)
project(lockstep VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Fine-tunes and runs Hugging Face models, with the same bits under every layout")

option(LOCKSTEP_COMMAND "Build the command" ${PROJECT_IS_TOP_LEVEL})
option(LOCKSTEP_DOWNLOADS "Download models from the Hugging Face hub (needs libcurl)" ON)
option(LOCKSTEP_INSTALL_RULES "Give `cmake --install` lockstep's files" ${PROJECT_IS_TOP_LEVEL})
option(LOCKSTEP_TESTS "Build the tests (needs cmocka), the examples and the benchmarks" OFF)
option(LOCKSTEP_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()
include(cmake/flags.cmake)

# From the installed command to the modules.
set(bin_to_lib .)
if(LOCKSTEP_INSTALL_RULES)
  include(GNUInstallDirs)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
endif()

# A parent project shares the cache and the targets' names, so ours all begin with lockstep.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(LOCKSTEP_LIBRARIES REQUIRED IMPORTED_TARGET jansson libpcre2-8 libutf8proc libxxhash zlib)
find_library(LOCKSTEP_CSV_LIBRARY csv REQUIRED)
find_path(LOCKSTEP_CSV_INCLUDE csv.h REQUIRED)
find_path(LOCKSTEP_RANDOM123_INCLUDE Random123/philox.h REQUIRED)
include_directories(SYSTEM ${LOCKSTEP_CSV_INCLUDE} ${LOCKSTEP_RANDOM123_INCLUDE})

# Tests link these objects directly, so they reach what the shared library hides.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/kernels/simd/")
add_library(lockstep_internal OBJECT ${sources})
target_include_directories(lockstep_internal PUBLIC include src)
target_compile_definitions(lockstep_internal PRIVATE LS_VERSION="${PROJECT_VERSION}")
target_link_libraries(lockstep_internal PUBLIC PkgConfig::LOCKSTEP_LIBRARIES ${LOCKSTEP_CSV_LIBRARY}
                                               Threads::Threads m)

include(cmake/kernels.cmake)
include(cmake/downloads.cmake)
include(cmake/images.cmake)
include(cmake/libraries.cmake)
include(cmake/mpi.cmake)
include(cmake/cuda.cmake)
if(LOCKSTEP_COMMAND OR LOCKSTEP_TESTS)
  include(cmake/cli.cmake)
  include(cmake/serve.cmake)
endif()
if(LOCKSTEP_INSTALL_RULES)
  include(cmake/install.cmake)
  include(cmake/python.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(packaging/packages.cmake)
  endif()
endif()

if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
