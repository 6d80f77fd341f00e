# CPack runs this as it starts. Only then is it known whether the CUDA module was built.
if(NOT EXISTS ${CPACK_LOCKSTEP_BINARY_DIR}/liblockstep-cuda.so)
  list(REMOVE_ITEM CPACK_COMPONENTS_ALL cuda)
endif()
list(REMOVE_ITEM CPACK_COMPONENTS_ALL python) # that one is the wheel's
