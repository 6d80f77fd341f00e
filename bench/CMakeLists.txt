# Every other source here is one program.
file(GLOB programs CONFIGURE_DEPENDS *.c)
list(FILTER programs EXCLUDE REGEX "/(support|allocations|small_models)\\.c$")
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source} support.c)
  target_link_libraries(${name} PRIVATE lockstep_internal)
endforeach()

target_sources(trainer_loop PRIVATE allocations.c small_models.c)
target_link_options(trainer_loop PRIVATE LINKER:--wrap=ls_alloc_pages,--wrap=ls_free_pages)
