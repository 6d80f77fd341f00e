#include "core/options.h"

#include "core/memory.h"

#include <string.h>

void ls_options_init(void *options, size_t size, const void *defaults, size_t known_size) {
    if (!options || size < sizeof size)
        return;
    memset(options, 0, size);
    memcpy(options, defaults, LS_MIN(size, known_size));
    memcpy(options, &size, sizeof size);
}

ls_status ls_options_read(void *known, size_t known_size, const void *options, const char *type_name) {
    if (options) {
        size_t size;
        memcpy(&size, options, sizeof size);
        if (size <= sizeof size)
            return ls_fail(LS_ERR_ARGUMENT, "an %s must be set up with %s_init()", type_name, type_name);
        if (size > known_size)
            return ls_fail(LS_ERR_ARGUMENT, "this %s is from a newer lockstep than %s", type_name,
                           ls_version());
        memcpy(known, options, size);
    }
    memcpy(known, &known_size, sizeof known_size);
    return LS_OK;
}
