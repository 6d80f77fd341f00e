/* The stage that turns tokens back into text. */
#ifndef LS_TEXT_DECODER_H
#define LS_TEXT_DECODER_H

#include "text/pre_tokenizer.h"

typedef struct ls_decoder ls_decoder;
struct ls_decoder {
    /* Appends a token's bytes, which need not be whole characters. NULL if the decoder is not supported. */
    ls_status (*append)(const ls_decoder *decoder, ls_text token, bool is_first, ls_text_buffer *out);
    char *name; /* of one that is not supported, which is refused only when it is needed */

    char *prefix; /* WordPiece */
    bool cleans_up;
    char replacement[5]; /* Metaspace */
    ls_prefix prepends;
    bool strips_space; /* the Sequence with ByteFallback: one at the start */
};

/* Llama's: Replace, ByteFallback, Fuse and perhaps Strip, which is the one Sequence that is supported. NULL
 * if memory runs out. */
json_t *ls_byte_fallback_decoder(bool strips_space);

/* `json` is tokenizer.json's "decoder", or NULL for none. Release it even after a failure. */
LS_NODISCARD ls_status ls_decoder_init(ls_decoder *decoder, const json_t *json);
void ls_decoder_release(ls_decoder *decoder);

#endif
