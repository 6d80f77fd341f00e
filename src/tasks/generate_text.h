/* A continuation's text, which grows by tokens and is let out in whole characters, up to a stop string. */
#ifndef LS_TASKS_GENERATE_TEXT_H
#define LS_TASKS_GENERATE_TEXT_H

#include "text/tokenizer.h"
#include "text/traced.h"

enum {
    LS_MAX_STOPS = 256,
    LS_MAX_STOP_BYTES = 1024
};

/* Each is valid UTF-8, and not empty. */
typedef struct ls_stops {
    const ls_text *list;
    size_t count;
} ls_stops;

LS_NODISCARD ls_status ls_stops_check(ls_stops stops);

/* Zero it to start. */
typedef struct ls_growing_text {
    ls_text_buffer bytes; /* that are no whole character yet */
    ls_text_buffer text;
    size_t settled; /* how much of `text` is final */
    bool started;   /* by a token, so that the next is not the first */
    bool stopped;
} ls_growing_text;

/* Empties it. `after_prompt` says that its first token continues other text. */
void ls_growing_text_restart(ls_growing_text *text, bool after_prompt);

LS_NODISCARD ls_status ls_growing_text_add(ls_growing_text *text, const ls_tokenizer *tokenizer, int32_t id,
                                           ls_stops stops);

/* No token will follow, so what was held back is settled. */
LS_NODISCARD ls_status ls_growing_text_finish(ls_growing_text *text, ls_stops stops);

void ls_growing_text_release(ls_growing_text *text);

#endif
