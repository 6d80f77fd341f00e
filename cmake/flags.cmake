# How every file is compiled. All of it is scoped to this folder, so a parent project keeps its own settings.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD OFF) # files reuse the names of static functions
set(CMAKE_DEBUG_POSTFIX "") # modules are loaded by name

# The same bits everywhere: the compiler may neither contract nor reorder arithmetic.
add_compile_options("SHELL:-ffp-contract=off -fno-fast-math -fno-math-errno")

# Those undo -ffast-math and its parts, but not these, which CFLAGS or a parent may bring. On a link line,
# fast math adds code that flushes subnormals in the whole process. Link-time optimisation would compile our
# arithmetic again inside someone else's link.
set(unsafe_flags -Ofast -ffast-math -funsafe-math-optimizations -fsingle-precision-constant -mdaz-ftz
                 "-mfpmath=[a-z0-9,+]+" "-ffp-model=[a-z]+" "-fdenormal-fp-math=[a-z,-]+" "-flto(=[a-z0-9]+)?")
list(JOIN unsafe_flags "|" unsafe_flags)

function(lockstep_drop_unsafe_flags variable)
  string(REPLACE "-Ofast" "-O3" flags "${${variable}}")
  string(REGEX REPLACE "(${unsafe_flags})([ ;>]|$)" "\\3" flags "${flags}")
  set(${variable} "${flags}" PARENT_SCOPE)
endfunction()

foreach(configuration "" ${CMAKE_BUILD_TYPE} ${CMAKE_CONFIGURATION_TYPES})
  string(TOUPPER "_${configuration}" suffix)
  string(REGEX REPLACE "_$" "" suffix ${suffix})
  foreach(kind C EXE_LINKER SHARED_LINKER MODULE_LINKER)
    lockstep_drop_unsafe_flags(CMAKE_${kind}_FLAGS${suffix})
  endforeach()
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION${suffix} OFF)
endforeach()
foreach(property COMPILE_OPTIONS LINK_OPTIONS)
  get_directory_property(inherited ${property})
  lockstep_drop_unsafe_flags(inherited)
  set_directory_properties(PROPERTIES ${property} "${inherited}")
endforeach()

add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes $<$<BOOL:${LOCKSTEP_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)

if(PROJECT_IS_TOP_LEVEL)
  set(optimised $<NOT:$<CONFIG:Debug>>)
else()
  # Whoever debugs a parent still wants the model to run at speed, and none of our warnings.
  set(optimised 1)
  string(APPEND CMAKE_C_FLAGS " -O2 -w")
  set_directory_properties(PROPERTIES INCLUDE_DIRECTORIES "") # the parent's headers could hide ours
endif()
