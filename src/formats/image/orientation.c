/* Which way up a camera says that it was held. */
#include "core/memory.h"
#include "formats/image/decode.h"

#include <string.h>

enum {
    ORIENTATION_TAG = 0x0112,
    LONG_TYPE = 4,
    ENTRY_BYTES = 12,
    NOT_GIVEN = -1
};

/* 0 past the end. */
static size_t number_at(ls_text tiff, size_t offset, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && offset + bytes <= tiff.size; i++)
        value = value << 8 | (uint8_t)tiff.data[offset + (tiff.data[0] == 'M' ? i : bytes - 1 - i)];
    return value;
}

/* EXIF is a TIFF file, and the tag is in its first directory. */
static int64_t code_in_exif(ls_text tiff) {
    if (number_at(tiff, 2, 2) != 42)
        return NOT_GIVEN;
    size_t directory = number_at(tiff, 4, 4), count = number_at(tiff, directory, 2);
    for (size_t entry = directory + 2; count > 0; count--, entry += ENTRY_BYTES)
        if (number_at(tiff, entry, 2) == ORIENTATION_TAG)
            return (int64_t)number_at(tiff, entry + 8, number_at(tiff, entry + 2, 2) == LONG_TYPE ? 4 : 2);
    return NOT_GIVEN;
}

static int64_t code_in_xmp(ls_text xmp) {
    static const char *const openings[] = {"tiff:Orientation=\"", "tiff:Orientation>"};
    for (size_t i = 0; xmp.size && i < LS_COUNT(openings); i++) {
        size_t size = strlen(openings[i]);
        const char *found = memmem(xmp.data, xmp.size - 1, openings[i], size);
        if (found)
            return found[size] - '0';
    }
    return NOT_GIVEN;
}

ls_orientation ls_orientation_of(ls_text exif, ls_text xmp) {
    int64_t code = code_in_exif(exif);
    if (code == NOT_GIVEN)
        code = code_in_xmp(xmp);
    return (ls_orientation){.transposed = code >= 5 && code <= 8,
                            .right_to_left = code == 2 || code == 3 || code == 6 || code == 7,
                            .bottom_to_top = code == 3 || code == 4 || code == 7 || code == 8};
}
