add_executable(vision_step vision_step.c support.c)
target_link_libraries(vision_step PRIVATE lockstep_internal)
