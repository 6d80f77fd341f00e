# The kernels are one source, compiled into a table for each instruction set; the CPU picks at run time.
option(LOCKSTEP_EMULATE_AVX512 "For tests: run the AVX-512 and VNNI kernels on AVX2, through SIMDe" OFF)

add_library(lockstep_kernels STATIC)
target_link_libraries(lockstep_internal PUBLIC lockstep_kernels)

function(lockstep_add_kernel_object name source header)
  add_library(lockstep_kernels_${name} OBJECT src/kernels/simd/${source})
  target_include_directories(lockstep_kernels_${name} PRIVATE include src)
  target_compile_definitions(lockstep_kernels_${name} PRIVATE LS_ISA_HEADER="kernels/simd/${header}")
  if(CMAKE_C_FLAGS MATCHES "-fsanitize")
    target_compile_definitions(lockstep_kernels_${name} PRIVATE LS_COMPACT_KERNELS)
  endif()
  # -O3 also where a preset saves time by optimising the rest less.
  target_compile_options(lockstep_kernels_${name} PRIVATE $<${optimised}:-O3> ${ARGN})
  target_sources(lockstep_kernels PRIVATE $<TARGET_OBJECTS:lockstep_kernels_${name}>)
endfunction()

function(lockstep_add_kernel_table name header)
  lockstep_add_kernel_object(${name} table.c ${header} ${ARGN})
  target_compile_definitions(lockstep_kernels_${name} PRIVATE LS_ISA_TABLE=ls_kernels_${name})
endfunction()

# The int8 product with instructions that only some of a table's CPUs have.
function(lockstep_add_int8_dot table)
  lockstep_add_kernel_object(${table}_dot int8_dot.c ${table}.h ${ARGN})
  foreach(target lockstep_kernels_${table} lockstep_kernels_${table}_dot)
    target_compile_definitions(${target} PRIVATE LS_INT8_DOT=ls_int8_dot_${table})
  endforeach()
endfunction()

# For a plain C table that is only there to compare with. Unrolled, it takes a minute to compile.
set(reference_flags -DLS_COMPACT_KERNELS $<${optimised}:-O2>)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mfma -mf16c -mprfchw)
  if(LOCKSTEP_EMULATE_AVX512)
    set(avx512_flags ${avx2_flags} -Wno-psabi -DLS_EMULATED_AVX512
                     -include${PROJECT_SOURCE_DIR}/tests/support/emulated_avx512.h)
    set(avx512_vnni_flags ${avx512_flags})
    set(avx_vnni_flags ${avx512_flags})
    set(portable_fma_flags ${reference_flags})
    set_property(SOURCE src/kernels/kernels.c APPEND PROPERTY COMPILE_DEFINITIONS LS_EMULATED_AVX512)
  else()
    set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mtune=skylake-avx512)
    set(avx512_vnni_flags ${avx512_flags} -mavx512vnni)
    set(avx_vnni_flags ${avx2_flags} -mavxvnni -mtune=skylake)
  endif()
  # Baseline x86-64 has no fused multiply-add, and calls libm for each one.
  lockstep_add_kernel_table(portable portable.h ${reference_flags})
  lockstep_add_kernel_table(portable_fma portable.h -mfma ${portable_fma_flags})
  lockstep_add_kernel_table(avx2 avx2.h ${avx2_flags} -mtune=haswell)
  lockstep_add_int8_dot(avx2 ${avx_vnni_flags})
  lockstep_add_kernel_table(avx512 avx512.h ${avx512_flags})
  lockstep_add_int8_dot(avx512 ${avx512_vnni_flags})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  lockstep_add_kernel_table(portable portable.h ${reference_flags})
  # Scheduling before registers are allocated makes gcc spill, and these cores reorder for themselves.
  set(neon_flags $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  lockstep_add_kernel_table(neon neon.h ${neon_flags})
  lockstep_add_int8_dot(neon ${neon_flags} -march=armv8.2-a+dotprod)
else()
  lockstep_add_kernel_table(portable portable.h)
endif()
