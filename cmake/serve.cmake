# Without the server, `lockstep serve` is refused with a message.
option(LOCKSTEP_SERVE "Build `lockstep serve` (needs libmicrohttpd)" ON)
set_property(SOURCE cli/commands/serve.c APPEND PROPERTY COMPILE_DEFINITIONS LS_SERVE=$<BOOL:${LOCKSTEP_SERVE}>)

if(LOCKSTEP_SERVE)
  # Like libcurl, it is loaded on demand: only its header is needed here.
  find_path(LOCKSTEP_MICROHTTPD_INCLUDE microhttpd.h)
  if(NOT LOCKSTEP_MICROHTTPD_INCLUDE)
    message(FATAL_ERROR "The server needs libmicrohttpd's header; install it, or pass -DLOCKSTEP_SERVE=OFF")
  endif()
  target_include_directories(lockstep_cli SYSTEM PRIVATE ${LOCKSTEP_MICROHTTPD_INCLUDE})
else()
  get_target_property(other_sources lockstep_cli SOURCES)
  list(FILTER other_sources EXCLUDE REGEX "/cli/serve/[^/]*$")
  set_target_properties(lockstep_cli PROPERTIES SOURCES "${other_sources}")
endif()

# Its tests skip themselves without it.
if(LOCKSTEP_TESTS)
  cmake_language(DEFER CALL target_compile_definitions test_support PRIVATE LS_SERVE=$<BOOL:${LOCKSTEP_SERVE}>)
endif()
