/* The tokenizer classes that transformers builds from their settings, whatever tokenizer.json describes. */
#ifndef LS_TEXT_CLASSES_H
#define LS_TEXT_CLASSES_H

#include "text/post_processor.h"

enum {
    LS_NAMED_TOKENS = 7
};

/* bos_token and so on, in the order that transformers adds them. */
extern const char *const ls_token_names[LS_NAMED_TOKENS];

/* An absent file is NULL, which reads as an empty object. */
typedef struct ls_class_sources {
    const json_t *config; /* tokenizer_config.json */
    const json_t *file;   /* tokenizer.json */
    const json_t *named;  /* from the names of special tokens to their content */
} ls_class_sources;

/* What stands in for tokenizer.json. */
typedef struct ls_class_stages {
    json_t *json;
    /* Unless NULL, these replace the templates of the JSON's post-processor. See ls_template_spell(). */
    const char *single, *pair;
    const char *opening, *closing; /* the names of the two tokens */
} ls_class_stages;

typedef struct ls_tokenizer_class {
    const char *names, *model_types; /* each with a blank between its words */
    const char *vocabulary_file;     /* that can do without tokenizer.json, or NULL */
    const char *default_tokens[LS_NAMED_TOKENS];
    bool mask_takes_space;
    /* Leaves stages->json NULL if memory runs out. */
    ls_status (*describe)(ls_class_stages *stages, const ls_class_sources *from);
} ls_tokenizer_class;

/* The class that AutoTokenizer picks, given tokenizer_class and model_type, either of which may be NULL.
 * NULL for one that takes tokenizer.json at its word. */
const ls_tokenizer_class *ls_tokenizer_class_find(const char *name, const char *model_type);

/* Some byte-level tokenizers name Llama's class, and transformers then takes their `file` at its word. */
bool ls_tokenizer_class_is_misnamed(const ls_tokenizer_class *kind, const json_t *file);

#endif
