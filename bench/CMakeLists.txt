add_executable(embed_latency embed_latency.c)
target_link_libraries(embed_latency PRIVATE lockstep)

add_executable(profile profile.c)
target_link_libraries(profile PRIVATE lockstep_internal)

add_executable(optimizer_step optimizer_step.c)
target_link_libraries(optimizer_step PRIVATE lockstep_internal)
