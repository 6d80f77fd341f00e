/* Generating text: a decoder continues each prompt, and an encoder-decoder answers it. */
#ifndef LOCKSTEP_GENERATE_H
#define LOCKSTEP_GENERATE_H

#include <lockstep/context.h>

LS_BEGIN_DECLS

typedef struct ls_generate_options {
    size_t size; /* set by ls_generate_options_init() */
    /* 0: until the text ends or the model has no more positions. An encoder-decoder then also ends at 1,024
     * tokens, or at ls_model_max_length() if that is more. */
    int32_t max_new_tokens;
    int32_t max_length; /* prompts are cut to this many tokens; 0: one that does not fit is an error */

    /* Sampling applies these three in turn. A prompt's draws depend on the seed and on its own tokens. */
    double temperature; /* 0, the default: greedy, and the next three are not used */
    int32_t top_k;      /* keeps so many of the likeliest tokens, and their ties; 0: all */
    double top_p;       /* keeps the fewest of the likeliest whose probabilities reach this; 1 */
    uint64_t seed;

    const ls_text *stops; /* the text ends before the first of these that appears in it */
    size_t stop_count;
    const char *precision;   /* "f32", "bf16", "f16" or "int8"; NULL: "f32" */
    bool ignore_end_of_text; /* go on past it, as a benchmark must */
    bool no_cache;           /* layout: run the whole text again for each token */
} ls_generate_options;

/* Fills in the defaults. Pass sizeof *options. */
LS_API void ls_generate_options_init(ls_generate_options *options, size_t size);

/* Later releases may add values. */
typedef enum ls_ending {
    LS_ENDING_NONE = 0, /* more is to come */
    LS_ENDING_END_OF_TEXT = 1,
    LS_ENDING_STOP_STRING = 2,
    LS_ENDING_LENGTH = 3,     /* max_new_tokens */
    LS_ENDING_MODEL_LIMIT = 4 /* the model has no more positions */
} ls_ending;

/* One prompt's result so far. Later releases may add fields at the end. */
typedef struct ls_continuation {
    size_t index; /* of the prompt */
    /* Whole UTF-8 characters that are final: what may yet be the start of a stop string is held back. Neither
     * the prompt nor special tokens are included. */
    ls_text text;
    ls_text piece;      /* the end of `text` that is new; it may be empty */
    const int32_t *ids; /* the new tokens, with the one that ended the text */
    size_t id_count;
    size_t prompt_tokens;
    const float *logits; /* that the last id was chosen from */
    size_t logit_count;
    ls_ending ending;
} ls_continuation;

/* Hears of each new token, on the caller's thread. `continuation` is valid until it returns. It must not use
 * the context, except to cancel. Any status but LS_OK ends ls_generate() with that status. */
typedef ls_status ls_continuation_listener(void *user, const ls_continuation *continuation);

/* Generates for each prompt. Several run at once, so their tokens interleave and they may end in any order,
 * but a prompt's result does not depend on the others. `options` may be NULL. With a `count` of 0 it only
 * prepares the weights, and checks the model and the options. */
LS_API LS_NODISCARD ls_status ls_generate(ls_context *context, const ls_text *prompts, size_t count,
                                          const ls_generate_options *options,
                                          ls_continuation_listener *callback, void *user);

/* LS_ERR_BAD_ROW if ls_generate() would refuse this prompt, which it does only on reaching it. */
LS_API LS_NODISCARD ls_status ls_check_prompt(ls_context *context, ls_text prompt,
                                              const ls_generate_options *options);

LS_END_DECLS

#endif
