# The library holds the CUDA device's host code, which needs no toolkit. The kernels are in a module that is loaded
# when a GPU is asked for, and are compiled again, as C, into an emulator for the tests.
option(LOCKSTEP_CUDA "Offer the target lockstep-cuda, the module for NVIDIA GPUs, if nvcc is installed" ON)

get_target_property(sources_without_cuda lockstep_internal SOURCES)
list(FILTER sources_without_cuda EXCLUDE REGEX "/src/device/cuda/(module|emulator)/")
set_target_properties(lockstep_internal PROPERTIES SOURCES "${sources_without_cuda}")
set_source_files_properties(src/device/cuda/connect.c PROPERTIES COMPILE_DEFINITIONS
                            LS_CUDA_MODULE="liblockstep-cuda.so")

file(GLOB_RECURSE cuda_kernels CONFIGURE_DEPENDS src/device/cuda/*.cu)
set(lane_header "device/cuda/ops/lane.h")

if(LOCKSTEP_TESTS)
  file(GLOB emulator_sources CONFIGURE_DEPENDS src/device/cuda/emulator/*.c)
  set_source_files_properties(${cuda_kernels} PROPERTIES LANGUAGE C COMPILE_DEFINITIONS LS_ISA_HEADER="${lane_header}")
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64") # or every fused multiply-add is a library call
    set_source_files_properties(${cuda_kernels} PROPERTIES COMPILE_OPTIONS -mfma)
  endif()
  add_library(lockstep-cuda-emulator MODULE EXCLUDE_FROM_ALL ${emulator_sources} ${cuda_kernels})
  target_include_directories(lockstep-cuda-emulator PRIVATE include src)
  target_compile_definitions(lockstep-cuda-emulator PRIVATE LS_VERSION="${PROJECT_VERSION}" LS_COMPACT_KERNELS)
  target_compile_options(lockstep-cuda-emulator PRIVATE -fno-strict-aliasing $<$<CONFIG:Release>:-O2>)
  target_link_libraries(lockstep-cuda-emulator PRIVATE Threads::Threads m)

  # Deferred, because these targets are made later, in tests/.
  function(prepare_cuda_tests)
    get_directory_property(cuda_tests DIRECTORY tests BUILDSYSTEM_TARGETS)
    list(FILTER cuda_tests INCLUDE REGEX "^test_.*cuda")
    foreach(test ${cuda_tests})
      add_dependencies(${test} lockstep-cuda-emulator)
    endforeach()
    target_sources(test_cuda_emulator PRIVATE ${PROJECT_SOURCE_DIR}/src/device/cuda/emulator/block.c
                                              ${PROJECT_SOURCE_DIR}/src/device/cuda/emulator/fibre.c)
    if(LOCKSTEP_MOVABLE_TESTS) # they then run from the project's root, wherever that has been moved
      file(RELATIVE_PATH build ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
      target_compile_options(test_support PUBLIC -ULS_SOURCE_DIR "-DLS_SOURCE_DIR=\".\"" -ULS_BINARY_DIR
                                                 "-DLS_BINARY_DIR=\"./${build}\"")
    endif()
  endfunction()
  cmake_language(DEFER CALL prepare_cuda_tests)
endif()

if(LOCKSTEP_CUDA AND NOT CMAKE_CROSSCOMPILING)
  find_program(LOCKSTEP_NVCC nvcc PATHS /usr/local/cuda/bin)
endif()
if(NOT LOCKSTEP_CUDA OR NOT LOCKSTEP_NVCC)
  message(STATUS "Building without nvcc: lockstep will run on the CPU alone")
  return()
endif()
get_filename_component(toolkit ${LOCKSTEP_NVCC} DIRECTORY)
find_path(LOCKSTEP_CUDA_INCLUDE cuda.h HINTS ${toolkit}/../include REQUIRED)

# One PTX serves both architectures, and the driver compiles it for later ones. Each file's PTX and ptxas's report
# are kept for tools/check-cuda.sh.
set(nvcc_flags -std=c++20 -O3 --fmad=false --ftz=false --prec-div=true --prec-sqrt=true -diag-suppress=177
               -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src "-DLS_ISA_HEADER=\"${lane_header}\""
               $<$<BOOL:${LOCKSTEP_WERROR}>:--Werror=all-warnings>)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/cuda)
foreach(source ${cuda_kernels})
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/src/device/cuda ${source})
  string(MAKE_C_IDENTIFIER ${name} name)
  set(stem ${PROJECT_BINARY_DIR}/cuda/${name})
  add_custom_command(
    OUTPUT ${stem}.ptx
    COMMAND ${LOCKSTEP_NVCC} ${nvcc_flags} -arch=compute_80 -ptx -MD -MF ${stem}.d -o ${stem}.ptx ${source}
    DEPENDS ${source}
    DEPFILE ${stem}.d
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_command(
    OUTPUT ${stem}.image
    COMMAND ${CMAKE_COMMAND} -DNVCC=${LOCKSTEP_NVCC} -DSTEM=${stem} -P ${PROJECT_SOURCE_DIR}/cmake/cuda_image.cmake
    DEPENDS ${stem}.ptx cmake/cuda_image.cmake
    VERBATIM)
  list(APPEND cuda_images ${stem}.image)
  string(APPEND cuda_image_list "#include \"${name}.image\"\n")
endforeach()
file(CONFIGURE OUTPUT cuda/images.inc CONTENT [[
#include "device/cuda/module/images.h"
#define LS_IMAGE(name, path) \
    extern __attribute__((visibility("hidden"))) const unsigned char name[]; \
    __asm__(".pushsection .rodata\n.balign 16\n" #name ":\n.incbin \"" path "\"\n.popsection");
#define LS_IMAGE_KERNEL(kernel, image)
@cuda_image_list@
#undef LS_IMAGE
#undef LS_IMAGE_KERNEL
#define LS_IMAGE(name, path)
#define LS_IMAGE_KERNEL(kernel, image) {#kernel, image},
const ls_cuda_image ls_cuda_images[] = {
@cuda_image_list@
{0}};
]] @ONLY)

# It takes a minute to compile, so only `make cuda` builds it.
add_library(lockstep-cuda MODULE EXCLUDE_FROM_ALL src/device/cuda/module/module.c)
add_custom_command(OUTPUT cuda/images.o
  COMMAND ${CMAKE_C_COMPILER} -fPIC -fvisibility=hidden -I${PROJECT_SOURCE_DIR}/src -x c -c cuda/images.inc -o cuda/images.o
  DEPENDS ${cuda_images} ${PROJECT_BINARY_DIR}/cuda/images.inc
  VERBATIM)
target_sources(lockstep-cuda PRIVATE ${PROJECT_BINARY_DIR}/cuda/images.o)
target_include_directories(lockstep-cuda PRIVATE include src)
target_include_directories(lockstep-cuda SYSTEM PRIVATE ${LOCKSTEP_CUDA_INCLUDE})
target_compile_definitions(lockstep-cuda PRIVATE LS_VERSION="${PROJECT_VERSION}")
target_link_libraries(lockstep-cuda PRIVATE ${CMAKE_DL_LIBS})
