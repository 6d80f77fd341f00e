# Without downloads, hub names still resolve through the cache.
target_compile_definitions(lockstep_internal PUBLIC LS_DOWNLOADS=$<BOOL:${LOCKSTEP_DOWNLOADS}>)

if(LOCKSTEP_DOWNLOADS)
  # libcurl is not linked. With the 30 libraries that it needs it would add milliseconds to every start, so
  # http.c loads it for the first download.
  pkg_check_modules(LOCKSTEP_CURL REQUIRED libcurl)
  pkg_check_modules(LOCKSTEP_NETTLE REQUIRED IMPORTED_TARGET nettle)
  target_include_directories(lockstep_internal SYSTEM PRIVATE ${LOCKSTEP_CURL_INCLUDE_DIRS})
  target_link_libraries(lockstep_internal PUBLIC PkgConfig::LOCKSTEP_NETTLE ${CMAKE_DL_LIBS})
else()
  get_target_property(offline_sources lockstep_internal SOURCES)
  list(FILTER offline_sources EXCLUDE REGEX "/src/formats/hub/online/")
  set_target_properties(lockstep_internal PROPERTIES SOURCES "${offline_sources}")
endif()
