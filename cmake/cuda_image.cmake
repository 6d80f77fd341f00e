# A script, given NVCC and STEM. It assembles STEM.ptx into STEM.fatbin, keeps ptxas's report in STEM.report, and
# lists the kernels in STEM.image, for cmake/cuda.cmake to include.
execute_process(
  COMMAND ${NVCC} --fatbin --fmad=false --resource-usage -gencode "arch=compute_80,code=[sm_80,sm_90,compute_80]"
          -o ${STEM}.fatbin ${STEM}.ptx
  RESULT_VARIABLE failed OUTPUT_VARIABLE report ERROR_VARIABLE report)
if(failed)
  message(FATAL_ERROR "${report}")
endif()
file(WRITE ${STEM}.report "${report}")

get_filename_component(image ${STEM} NAME)
file(STRINGS ${STEM}.ptx entries REGEX "^\\.visible \\.entry ")
list(TRANSFORM entries REPLACE "^\\.visible \\.entry ([A-Za-z0-9_]+).*" "LS_IMAGE_KERNEL(\\1, ${image})\n")
list(JOIN entries "" entries)
file(WRITE ${STEM}.image "LS_IMAGE(${image}, \"${STEM}.fatbin\")\n${entries}")
