/* A tokenizer's stages, in the order that text meets them. load.c builds them and encode.c runs them. */
#ifndef LS_TEXT_PIPELINE_H
#define LS_TEXT_PIPELINE_H

#include "text/added_tokens.h"
#include "text/decoder.h"
#include "text/normalizer.h"
#include "text/post_processor.h"
#include "text/pre_tokenizer.h"
#include "text/token_model.h"
#include "text/tokenizer.h"

struct ls_tokenizer {
    ls_added_tokens raw_tokens;
    ls_normalizer normalizer;
    ls_added_tokens normalized_tokens;
    ls_pre_tokenizer pre_tokenizer;
    ls_token_model *model;
    ls_post_processor post_processor;
    ls_decoder decoder;

    ls_vocabulary vocabulary;
    ls_vocabulary added_vocabulary, special_tokens; /* for decoding */
    size_t id_limit, max_length;
    int32_t start_id, end_id, pad_id;
    const char *class_names; /* as in ls_tokenizer_class; NULL if tokenizer.json is taken at its word */
    bool cuts_left;
};

#endif
