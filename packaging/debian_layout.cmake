# CPack runs this on the staged files, which it arranges as Debian wants them.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()
set(share ${CPACK_TEMPORARY_DIRECTORY}/main/usr/share)

if(EXISTS ${share}/man) # a cross build has none of these
  execute_process(COMMAND gzip -9n ${share}/man/man1/lockstep.1 COMMAND_ERROR_IS_FATAL ANY)
  file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
endif()

foreach(module mpi cuda)
  if(EXISTS ${CPACK_TEMPORARY_DIRECTORY}/${module})
    file(COPY ${share}/doc/lockstep/copyright
         DESTINATION ${CPACK_TEMPORARY_DIRECTORY}/${module}/usr/share/doc/lockstep-${module})
  endif()
endforeach()
