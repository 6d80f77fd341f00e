/* What a sentence-transformers folder adds to an encoder: pooling, further modules, prompts and a length. */
#ifndef LS_MODELS_SENTENCE_H
#define LS_MODELS_SENTENCE_H

#include "formats/safetensors.h"
#include "models/builder.h"

enum {
    LS_MAX_MODULES = 16
};

/* A Dense module's parameters, which are those of the graph from `first` to `end`. */
typedef struct ls_dense_module {
    ls_safetensors *tensors;
    size_t first, end;
    size_t place; /* among the modules */
} ls_dense_module;

typedef struct ls_sentence {
    ls_value embedding;
    size_t kept_width; /* truncate_dim; SIZE_MAX if there is none */
    size_t max_length; /* 0 if the folder sets none */
    bool lower_case;
    bool pool_prompt;
    json_t *settings; /* config_sentence_transformers.json, or NULL */
    json_t *modules;  /* for each, its "type" and any "config" */
    ls_dense_module dense[LS_MAX_MODULES];
    size_t dense_count;
} ls_sentence;

/* Builds the embedding. A folder without modules.json gets the mean, or a decoder's last token.
 * Release *sentence with ls_sentence_release(), whether or not this succeeds. */
LS_NODISCARD ls_status ls_sentence_build(ls_sentence *sentence, ls_builder *b, const ls_encoder *encoder);
void ls_sentence_release(ls_sentence *sentence);

/* The prompt called `name`, or for NULL the default one; "" if that is none. */
LS_NODISCARD ls_status ls_sentence_prompt(const ls_sentence *sentence, const char *name, const char **prompt);

#endif
