#include "formats/inner_path.h"

#include <string.h>

bool ls_is_inner_path(ls_text path) {
    size_t start = 0;
    for (size_t i = 0; i <= path.size; i++) {
        unsigned char byte = i < path.size ? (unsigned char)path.data[i] : '/';
        if (byte < ' ' || byte == 0x7F || byte == '\\')
            return false;
        if (byte != '/')
            continue;
        size_t length = i - start;
        if (length == 0 || (length <= 2 && memcmp(path.data + start, "..", length) == 0))
            return false;
        start = i + 1;
    }
    return true;
}
