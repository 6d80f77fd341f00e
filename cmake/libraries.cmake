# lockstep::lockstep and lockstep::static, both from the same objects.
add_library(lockstep SHARED)
target_link_libraries(lockstep PRIVATE lockstep_internal)
# A dependency that is linked statically must not join our exports.
target_link_options(lockstep PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(lockstep PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR})

# Plain flags, where pkg-config's names would make users of the shared library install these headers too.
get_filename_component(csv_folder ${LOCKSTEP_CSV_LIBRARY} DIRECTORY)
set(static_link_flags -L${csv_folder} -lcsv ${LOCKSTEP_LIBRARIES_LDFLAGS})
if(LOCKSTEP_DOWNLOADS)
  list(APPEND static_link_flags ${LOCKSTEP_NETTLE_LDFLAGS})
endif()
if(LOCKSTEP_IMAGES)
  list(APPEND static_link_flags ${LOCKSTEP_DECODERS_LDFLAGS})
endif()
list(APPEND static_link_flags -lpthread -ldl -lm)
list(REMOVE_DUPLICATES static_link_flags)
foreach(folder ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES})
  list(REMOVE_ITEM static_link_flags -L${folder})
endforeach()

get_target_property(kernel_objects lockstep_kernels SOURCES)
add_library(lockstep_static STATIC $<TARGET_OBJECTS:lockstep_internal> ${kernel_objects})
target_link_libraries(lockstep_static INTERFACE ${static_link_flags})
set_target_properties(lockstep_static PROPERTIES OUTPUT_NAME lockstep EXPORT_NAME static)

foreach(library lockstep lockstep_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()
add_library(lockstep::lockstep ALIAS lockstep)
add_library(lockstep::static ALIAS lockstep_static)

# dlopen() follows the run path of its caller, so that is how the modules are found.
function(lockstep_find_modules_in target folder)
  set_target_properties(${target} PROPERTIES BUILD_RPATH ${folder} INSTALL_RPATH_USE_LINK_PATH ON)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${folder})
  # Otherwise CMake leaves room in the path with empty entries, which mean the current folder.
  if(NOT CMAKE_CROSSCOMPILING)
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  endif()
endfunction()
lockstep_find_modules_in(lockstep $ORIGIN)
