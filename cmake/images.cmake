# Without the decoders, image models still load, and every image is refused with a message.
option(LOCKSTEP_IMAGES "Decode JPEG and PNG images (needs libjpeg-turbo and libspng)" ON)
target_compile_definitions(lockstep_internal PUBLIC LS_IMAGES=$<BOOL:${LOCKSTEP_IMAGES}>)

if(LOCKSTEP_IMAGES)
  # Unlike libcurl these are linked: they bring in no further libraries.
  pkg_check_modules(LOCKSTEP_DECODERS IMPORTED_TARGET libjpeg spng)
  if(NOT LOCKSTEP_DECODERS_FOUND)
    message(FATAL_ERROR "Images need libjpeg-turbo and libspng; install them, or pass -DLOCKSTEP_IMAGES=OFF")
  endif()
  target_link_libraries(lockstep_internal PUBLIC PkgConfig::LOCKSTEP_DECODERS)
else()
  get_target_property(other_sources lockstep_internal SOURCES)
  list(FILTER other_sources EXCLUDE REGEX "/src/formats/image/(jpeg|png)\\.c$")
  set_target_properties(lockstep_internal PROPERTIES SOURCES "${other_sources}")
endif()

if(LOCKSTEP_TESTS)
  add_executable(dump_pixels tests/dump_pixels.c)
  target_link_libraries(dump_pixels PRIVATE lockstep_internal)
endif()
