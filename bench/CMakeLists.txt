foreach(name embed_latency generation_worker language_step optimizer_step pipeline_step profile trainer_loop vision_step)
  add_executable(${name} ${name}.c support.c)
  target_link_libraries(${name} PRIVATE lockstep_internal)
endforeach()

target_sources(trainer_loop PRIVATE allocations.c small_models.c)
target_link_options(trainer_loop PRIVATE LINKER:--wrap=ls_alloc_pages,--wrap=ls_free_pages)
