#include "text/traced.h"

#include "core/memory.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 256
};

ls_status ls_text_buffer_reserve(ls_text_buffer *buffer, size_t more) {
    size_t needed = LS_MAX(buffer->size + more, FIRST_CAPACITY);
    LS_TRY(LS_RESERVE(buffer->data, buffer->capacity, needed));
    return buffer->traces ? LS_RESERVE(buffer->origins, buffer->origin_capacity, needed) : LS_OK;
}

ls_status ls_text_buffer_add(ls_text_buffer *buffer, const char *bytes, size_t size) {
    if (size == 0)
        return LS_OK;
    LS_TRY(ls_text_buffer_reserve(buffer, size));
    memcpy(buffer->data + buffer->size, bytes, size);
    buffer->size += size;
    return LS_OK;
}

void ls_text_buffer_release(ls_text_buffer *buffer) {
    ls_free(buffer->data);
    ls_free(buffer->origins);
}
