add_executable(embed_latency embed_latency.c support.c)
target_link_libraries(embed_latency PRIVATE lockstep_internal)

add_executable(profile profile.c support.c)
target_link_libraries(profile PRIVATE lockstep_internal)

add_executable(optimizer_step optimizer_step.c support.c)
target_link_libraries(optimizer_step PRIVATE lockstep_internal)

add_executable(trainer_loop trainer_loop.c allocations.c small_models.c support.c)
target_link_libraries(trainer_loop PRIVATE lockstep_internal)
target_link_options(trainer_loop PRIVATE LINKER:--wrap=ls_alloc_pages,--wrap=ls_free_pages)

file(GLOB parts CONFIGURE_DEPENDS *.cmake)
foreach(part ${parts})
  include(${part})
endforeach()
