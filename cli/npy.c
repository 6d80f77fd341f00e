#include "npy.h"

#include "message.h"

#include <inttypes.h>

enum {
    HEADER_SIZE = 128, /* a multiple of 64, with room for any shape */
    PREAMBLE_SIZE = 10
};

static void add_header(buffer *out, uint64_t rows, size_t columns) {
    static const uint8_t preamble[PREAMBLE_SIZE] = {
        0x93, 'N', 'U', 'M', 'P', 'Y', /* version */ 1, 0, /* length */ HEADER_SIZE - PREAMBLE_SIZE, 0};
    size_t end = out->size + HEADER_SIZE;
    buffer_add(out, preamble, sizeof preamble);
    buffer_printf(out, "{'descr': '%cf4', 'fortran_order': False, 'shape': (%" PRIu64 ", %zu), }",
                  __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>', rows, columns);
    buffer_printf(out, "%*s", (int)(end - out->size), "\n");
}

void npy_start(output *out, size_t columns) {
    if (!output_can_rewrite(out))
        fail(EXIT_BAD_INPUT, "%s must be a regular file, because a .npy header is written last", out->name);
    add_header(&out->pending, 0, columns);
}

void npy_finish(output *out, uint64_t rows, size_t columns) {
    buffer header = {0};
    add_header(&header, rows, columns);
    output_rewrite_start(out, &header);
    buffer_free(&header);
}
