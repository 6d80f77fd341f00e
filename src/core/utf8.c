#include "core/utf8.h"

#include <string.h>
#include <utf8proc.h>

size_t ls_utf8_valid_size(ls_text text) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t at = 0;
    while (at < text.size) {
        uint64_t eight = UINT64_MAX;
        if (text.size - at >= sizeof eight)
            memcpy(&eight, bytes + at, sizeof eight);
        if (!(eight & 0x8080808080808080)) {
            at += sizeof eight;
        } else if (bytes[at] < 0x80) {
            at++;
        } else {
            int32_t code;
            utf8proc_ssize_t size = utf8proc_iterate(bytes + at, (utf8proc_ssize_t)(text.size - at), &code);
            if (size < 0)
                break;
            at += (size_t)size;
        }
    }
    return at;
}
