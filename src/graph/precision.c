#include "graph/precision.h"

ls_status ls_precision_find(ls_float_type *precision, const char **name) {
    static const char *const names[] = {[LS_FLOAT32] = "f32", [LS_BFLOAT16] = "bf16", [LS_FLOAT16] = "f16"};
    for (size_t i = 0; i < LS_COUNT(names); i++)
        if (!*name || strcmp(*name, names[i]) == 0) {
            *precision = (ls_float_type)i;
            *name = names[i];
            return LS_OK;
        }
    return ls_fail(LS_ERR_UNSUPPORTED, "the precision \"%s\" is not supported; f32, bf16 and f16 are", *name);
}
