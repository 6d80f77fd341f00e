# CPack's settings: one tarball of everything, and a .deb for lockstep and for each module.
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME lockstep-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "Lockstep maintainers <maintainers@users.noreply.lockstep.example>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "fine-tune and run Hugging Face models, reproducibly")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/components.cmake)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian_layout.cmake)
set(CPACK_LOCKSTEP_BINARY_DIR ${PROJECT_BINARY_DIR})

# The modules are apart so that lockstep itself does not depend on MPI.
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

set(CPACK_DEBIAN_MAIN_PACKAGE_NAME lockstep)
set(CPACK_DEBIAN_MAIN_DESCRIPTION
    "A command and a C library that need no Python, and give the same bits however\nthey are run.")
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS "lockstep-mpi, lockstep-cuda")
# These are loaded on demand, so shlibdeps does not see them.
set(loaded_packages)
if(LOCKSTEP_DOWNLOADS)
  list(APPEND loaded_packages "libcurl4 | libcurl4t64" ca-certificates)
endif()
if(LOCKSTEP_SERVE)
  list(APPEND loaded_packages "libmicrohttpd12 | libmicrohttpd12t64")
endif()
list(JOIN loaded_packages ", " CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS)

set(CPACK_DEBIAN_MPI_DESCRIPTION "This module lets Open MPI's ranks share a job.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "lockstep (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_MPI_PACKAGE_RECOMMENDS openmpi-bin)

set(CPACK_DEBIAN_CUDA_DESCRIPTION "This experimental module is for --device cuda. It needs NVIDIA's driver.")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "lockstep (= ${PROJECT_VERSION})")

include(CPack)
foreach(component command library development documentation)
  cpack_add_component(${component} GROUP main)
endforeach()
