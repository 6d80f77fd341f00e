# The kernels are one source, compiled into a table for each instruction set; the CPU picks at run time.
add_library(lockstep_kernels STATIC)
target_link_libraries(lockstep_internal PUBLIC lockstep_kernels)

function(add_kernel_table name header)
  add_library(kernels_${name} OBJECT src/kernels/simd/table.c)
  target_include_directories(kernels_${name} PRIVATE include src)
  target_compile_definitions(kernels_${name} PRIVATE LS_ISA_TABLE=ls_kernels_${name}
                                                     LS_ISA_HEADER="kernels/simd/${header}")
  if(CMAKE_C_FLAGS MATCHES "-fsanitize")
    target_compile_definitions(kernels_${name} PRIVATE LS_COMPACT_KERNELS)
  endif()
  target_compile_options(kernels_${name} PRIVATE ${ARGN})
  target_sources(lockstep_kernels PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()

add_kernel_table(portable portable.h)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Baseline x86-64 has no fused multiply-add, and calls libm for each one.
  add_kernel_table(portable_fma portable.h -mfma)
  add_kernel_table(avx2 avx2.h -mavx2 -mfma -mf16c -mtune=haswell)
endif()
