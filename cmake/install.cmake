# What `cmake --install` copies, in the components command, library, development, documentation, mpi and cuda.
# Nothing installed names the prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lockstep)

# Enough to install, where `all` also builds the tests.
add_custom_target(lockstep_installed_files ALL)
add_dependencies(lockstep_installed_files lockstep lockstep_static)

install(TARGETS lockstep lockstep_static EXPORT lockstep
        LIBRARY COMPONENT library NAMELINK_COMPONENT development
        ARCHIVE COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/lockstep TYPE INCLUDE COMPONENT development)

install(EXPORT lockstep NAMESPACE lockstep:: FILE lockstepTargets.cmake DESTINATION ${package_folder}
        COMPONENT development)
write_basic_package_version_file(lockstepConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES packaging/lockstepConfig.cmake ${PROJECT_BINARY_DIR}/lockstepConfigVersion.cmake
        DESTINATION ${package_folder} COMPONENT development)

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_link_flags " " private_libraries)
configure_file(packaging/lockstep.pc.in lockstep.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lockstep.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT development)

if(TARGET lockstep_command)
  add_dependencies(lockstep_installed_files lockstep_command)
  install(TARGETS lockstep_command COMPONENT command)
endif()

# The command writes its manual page and its completions: `lockstep help ARGN` becomes FOLDER/NAME.
function(lockstep_install_help folder name)
  set(file ${PROJECT_BINARY_DIR}/help/${name})
  add_custom_command(OUTPUT ${file} COMMAND lockstep_command help ${ARGN} > ${file} DEPENDS lockstep_command VERBATIM)
  target_sources(lockstep_installed_files PRIVATE ${file})
  install(FILES ${file} DESTINATION ${folder} COMPONENT command)
endfunction()
if(TARGET lockstep_command AND NOT CMAKE_CROSSCOMPILING)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/help)
  lockstep_install_help(${CMAKE_INSTALL_MANDIR}/man1 lockstep.1 --man)
  lockstep_install_help(${CMAKE_INSTALL_DATADIR}/bash-completion/completions lockstep --completion bash)
  lockstep_install_help(${CMAKE_INSTALL_DATADIR}/zsh/site-functions _lockstep --completion zsh)
  lockstep_install_help(${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d lockstep.fish --completion fish)
endif()

if(TARGET lockstep-mpi)
  install(TARGETS lockstep-mpi COMPONENT mpi)
endif()
if(TARGET lockstep-cuda) # it is there only if it was built by name
  install(FILES $<TARGET_FILE:lockstep-cuda> TYPE LIB COMPONENT cuda OPTIONAL)
endif()

install(FILES LICENSE packaging/copyright TYPE DOC COMPONENT library)
install(FILES README.md TYPE DOC COMPONENT documentation)
install(DIRECTORY docs examples TYPE DOC COMPONENT documentation PATTERN __pycache__ EXCLUDE)
