# Only this module is linked with MPI. It is loaded when ranks are asked for, so one process starts without MPI.
option(LOCKSTEP_MPI "Build the module for several ranks, if Open MPI is installed" ON)
include(GNUInstallDirs)

get_target_property(sources_without_mpi lockstep_internal SOURCES)
list(FILTER sources_without_mpi EXCLUDE REGEX "/src/parallel/mpi/")
set_target_properties(lockstep_internal PROPERTIES SOURCES "${sources_without_mpi}")

set(mpi_module_definition LS_MPI_MODULE="liblockstep-mpi.so")
target_compile_definitions(lockstep_internal PUBLIC ${mpi_module_definition})
target_link_libraries(lockstep_internal PUBLIC ${CMAKE_DL_LIBS})
set_target_properties(lockstep PROPERTIES BUILD_RPATH "$ORIGIN" INSTALL_RPATH "$ORIGIN")

if(LOCKSTEP_MPI AND NOT CMAKE_CROSSCOMPILING)
  pkg_check_modules(OPEN_MPI IMPORTED_TARGET ompi-c)
endif()
if(LOCKSTEP_MPI AND OPEN_MPI_FOUND)
  add_library(lockstep-mpi SHARED src/parallel/mpi/module.c)
  target_include_directories(lockstep-mpi PRIVATE include src)
  target_compile_definitions(lockstep-mpi PRIVATE LS_VERSION="${PROJECT_VERSION}")
  target_link_libraries(lockstep-mpi PRIVATE PkgConfig::OPEN_MPI)
else()
  message(STATUS "Building without MPI: lockstep will run as one process")
endif()
