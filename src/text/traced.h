/* Text that remembers where it came from. */
#ifndef LS_TEXT_TRACED_H
#define LS_TEXT_TRACED_H

#include "core/status.h"

/* Valid UTF-8. Byte i stems from the character that starts at origins[i] in the text as it was given. */
typedef struct ls_traced {
    const char *data;
    size_t size;
    const uint32_t *origins; /* NULL unless they are wanted */
} ls_traced;

/* Zero it to start, and set `traces` to keep origins. */
typedef struct ls_text_buffer {
    char *data;
    uint32_t *origins;
    size_t size, capacity, origin_capacity;
    bool traces;
} ls_text_buffer;

static inline ls_traced ls_traced_part(ls_traced text, size_t start, size_t end) {
    return (ls_traced){text.data + start, end - start, text.origins ? text.origins + start : NULL};
}

static inline ls_text ls_traced_text(ls_traced text) {
    return (ls_text){text.data, text.size};
}

static inline uint32_t ls_origin_at(ls_traced text, size_t at) {
    return text.origins ? text.origins[at] : 0;
}

static inline ls_traced ls_text_buffer_view(const ls_text_buffer *buffer) {
    return (ls_traced){buffer->data, buffer->size, buffer->traces ? buffer->origins : NULL};
}

/* Makes room for `more` bytes. */
LS_NODISCARD ls_status ls_text_buffer_reserve(ls_text_buffer *buffer, size_t more);

/* Takes room that was reserved. */
static inline void ls_text_buffer_put(ls_text_buffer *buffer, const char *bytes, size_t size,
                                      uint32_t origin) {
    for (size_t i = 0; i < size; i++, buffer->size++) {
        buffer->data[buffer->size] = bytes[i];
        if (buffer->traces)
            buffer->origins[buffer->size] = origin;
    }
}

/* For a buffer that does not trace. */
LS_NODISCARD ls_status ls_text_buffer_add(ls_text_buffer *buffer, const char *bytes, size_t size);

void ls_text_buffer_release(ls_text_buffer *buffer);

#endif
