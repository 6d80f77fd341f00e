# Someone else's project, for tools/check-install.sh. It finds lockstep, or fetches it if given a REPOSITORY.
cmake_minimum_required(VERSION 3.21)
project(user VERSION 1 LANGUAGES C)

if(REPOSITORY)
  # Every way in which a parent can hand down flags that would change lockstep's results.
  string(APPEND CMAKE_C_FLAGS " -Ofast -march=native -fsingle-precision-constant")
  string(APPEND CMAKE_SHARED_LINKER_FLAGS " -ffast-math")
  add_compile_options(-ffp-contract=off -ffast-math $<$<COMPILE_LANGUAGE:C>:-ffp-contract=fast>)
  add_link_options(-funsafe-math-optimizations)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)

  get_cmake_property(cache_before CACHE_VARIABLES)
  include(FetchContent)
  FetchContent_Declare(lockstep GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${COMMIT})
  FetchContent_MakeAvailable(lockstep)

  # The rest are from CMake's own modules.
  get_cmake_property(leaked CACHE_VARIABLES)
  list(REMOVE_ITEM leaked ${cache_before})
  list(FILTER leaked EXCLUDE REGEX "LOCKSTEP|^lockstep_|^FETCHCONTENT_|^GIT_|^PKG_CONFIG_|^FIND_PACKAGE_MESSAGE_")
  list(FILTER leaked EXCLUDE REGEX "^CMAKE_HAVE_LIBC_PTHREAD$|^prefix_result$")
  get_directory_property(targets DIRECTORY ${lockstep_SOURCE_DIR} BUILDSYSTEM_TARGETS)
  list(FILTER targets EXCLUDE REGEX "^lockstep")
  if(leaked OR targets OR CMAKE_BUILD_TYPE)
    message(FATAL_ERROR "lockstep left these in its parent: ${leaked} ${targets} ${CMAKE_BUILD_TYPE}")
  endif()
else()
  find_package(lockstep 0.1 REQUIRED)
endif()

add_executable(train_shared train.c)
target_link_libraries(train_shared PRIVATE lockstep::lockstep)
add_executable(train_static train.c)
target_link_libraries(train_static PRIVATE lockstep::static)
add_executable(embed embed.c)
target_link_libraries(embed PRIVATE lockstep::lockstep m)
