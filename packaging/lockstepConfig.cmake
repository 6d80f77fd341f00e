# Where /lib is a link to /usr/lib, find_package() may come through it, and the headers are not under /.
get_filename_component(lockstep_real_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${lockstep_real_folder}/lockstepTargets.cmake")
unset(lockstep_real_folder)
