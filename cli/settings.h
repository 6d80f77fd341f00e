/* What a command line can say, and the flags that several commands share. */
#ifndef CLI_SETTINGS_H
#define CLI_SETTINGS_H

#include "check_settings.h"
#include "flags.h"
#include "generate/settings.h"
#include "parity/settings.h"
#include "serve/settings.h"
#include "train/options.h"

#include <lockstep/lockstep.h>

typedef struct settings {
    const char *model, *tokenizer, *file, *eval_file, *out;
    ls_hub_options hub;
    ls_table_options table;
    ls_inference_options text;
    ls_recipe recipe;
    ls_layout layout;
    string_list text_columns, pair_columns, negative_columns, kept_columns;
    const char *label_column, *weight_column, *label_separator;
    const char *query;
    double threshold;  /* LS_AUTO unless it is given */
    const char *shard; /* "I/N" */
    int32_t top_k;
    train_settings train;
    generate_settings generate;
    parity_settings parity;
    serve_settings serve;
    verify_settings verify;
    diff_settings diff;
    flaky_settings flaky;
    const char *dump, *dump_hashes;
    int64_t max_rows; /* 0: all */
    bool resume, skip_bad_rows, overwrite, offsets, json, quiet, profile, plan;
} settings;

/* For a flag's `field`. */
#define SETTING(member) offsetof(settings, member)

void settings_init(settings *given);
void settings_free(settings *given);

/* --threshold, or its default. */
double threshold_of(const settings *given);

extern const flag model_flags[];     /* --model, which is required */
extern const flag tokenizer_flags[]; /* for a model that is only a configuration */
extern const flag hub_flags[];       /* how its name is resolved */
extern const flag input_flags[];     /* how FILE is read */
extern const flag pair_flags[];      /* where the second text of a pair is */
extern const flag prompt_flags[];    /* for embeddings */
extern const flag pair_prompt_flags[];
extern const flag label_flags[];     /* and where its labels are */
extern const flag inference_flags[]; /* the part of the recipe that applies outside train */
extern const flag new_token_flags[]; /* for seq2seq */
extern const flag layout_flags[];
extern const flag pipeline_flags[];
extern const flag inference_layout_flags[];
extern const flag message_flags[];

#define LAYOUT_HEADING "Layout (changes time and memory, never a result)"

#endif
