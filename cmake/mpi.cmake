# Only this module is linked with MPI. It is loaded when ranks are asked for, so one process starts without MPI.
option(LOCKSTEP_MPI "Build the module for several ranks, if Open MPI is installed" ON)

get_target_property(sources_without_mpi lockstep_internal SOURCES)
list(FILTER sources_without_mpi EXCLUDE REGEX "/src/parallel/mpi/")
set_target_properties(lockstep_internal PROPERTIES SOURCES "${sources_without_mpi}")

set(mpi_module_definition LS_MPI_MODULE="liblockstep-mpi.so")
target_compile_definitions(lockstep_internal PUBLIC ${mpi_module_definition})
target_link_libraries(lockstep_internal PUBLIC ${CMAKE_DL_LIBS})

if(LOCKSTEP_MPI AND NOT CMAKE_CROSSCOMPILING)
  pkg_check_modules(LOCKSTEP_OPEN_MPI IMPORTED_TARGET ompi-c)
endif()
if(LOCKSTEP_MPI AND LOCKSTEP_OPEN_MPI_FOUND)
  add_library(lockstep-mpi SHARED src/parallel/mpi/module.c)
  target_include_directories(lockstep-mpi PRIVATE include src)
  target_compile_definitions(lockstep-mpi PRIVATE LS_VERSION="${PROJECT_VERSION}")
  target_link_libraries(lockstep-mpi PRIVATE PkgConfig::LOCKSTEP_OPEN_MPI)
  set_target_properties(lockstep-mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON) # a cluster has its own MPI
  add_dependencies(lockstep lockstep-mpi)
else()
  message(STATUS "Building without MPI: lockstep will run as one process")
endif()
