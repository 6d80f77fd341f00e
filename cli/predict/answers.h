/* What predict says of a record, for each task. */
#ifndef CLI_PREDICT_ANSWERS_H
#define CLI_PREDICT_ANSWERS_H

#include "models.h"
#include "stream.h"

typedef struct choice {
    size_t id;
    float score;
} choice;

/* The highest score first, and ties by id. */
void sort_choices(choice *choices, size_t count);

/* The model's results for a block of records. */
typedef struct answers {
    const stream *flow;
    const ls_model *model;
    ls_context *context;
    size_t width;    /* the model's outputs */
    float *outputs;  /* [BLOCK_ROWS, width] */
    choice *choices; /* [width]: scratch */
    ls_entities *in_texts, *in_words;
    buffer *written; /* [BLOCK_ROWS], for seq2seq */
    bool warned_of_cut;
    float losses[BLOCK_ROWS]; /* for lm */
    size_t token_counts[BLOCK_ROWS];
} answers;

typedef struct answer_kind {
    /* Runs the block. Before the first one, that checks the model and the flags. */
    ls_status (*compute)(answers *block);
    /* A new array: the keys of a JSON line, or the columns of a CSV row. */
    json_t *(*names)(const answers *block, bool as_csv);
    /* Both add what follows the kept fields, up to the end of the object or the row. */
    void (*add_json)(answers *block, size_t row, buffer *line);
    void (*add_csv)(answers *block, size_t row, buffer *line);
} answer_kind;

extern const answer_kind class_answers, label_set_answers, value_answers, entity_answers, text_answers,
    loss_answers;

/* NULL for the task "embed". */
const answer_kind *answer_kind_of(task kind);

static inline bool task_takes_top_k(task kind) {
    return kind == TASK_CLASSIFY || kind == TASK_IMAGE || kind == TASK_MULTI_LABEL;
}

/* Ends the command if a flag is given that does not apply to the model's task. */
void refuse_flag_for(task kind, const char *name, bool is_given, bool applies);

answers answers_create(const stream *flow, const runner *engine);
void answers_free(answers *block);

/* A `compute` that fills in `outputs`. */
ls_status compute_outputs(answers *block);

/* False if the record's text, and its pair if it has one, are blank. */
bool has_text(const answers *block, size_t row);

#endif
