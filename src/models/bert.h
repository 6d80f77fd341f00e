/* What BERT lends to the architectures that keep its configuration keys and its embeddings. */
#ifndef LS_MODELS_BERT_H
#define LS_MODELS_BERT_H

#include "models/builder.h"

/* The defaults in which those architectures differ. */
typedef struct ls_bert_defaults {
    size_t vocabulary, width, layers, heads, intermediate;
    const char *activation;
    double dropout, attention_dropout;
    int64_t padding_row;
} ls_bert_defaults;

/* BERT's own, for the others to amend. */
extern const ls_bert_defaults ls_bert_base;

typedef struct ls_bert_config {
    ls_encoder encoder; /* all but its hidden values */
    ls_layer_stack stack;
    int64_t padding_row;
    size_t position_rows;
    bool positions_follow_padding;
} ls_bert_config;

ls_bert_config ls_bert_read_config(ls_builder *b, const ls_bert_defaults *usual);

/* RoBERTa's positions: they count from the row after the padding row, and pass over pad tokens. */
void ls_bert_count_positions_from_padding(ls_builder *b, ls_bert_config *config);

/* The tensors are in `scope`. The embeddings are the words plus segments and positions, normed. */
ls_value ls_bert_words(ls_builder *b, const char *scope, const ls_bert_config *config, size_t width);
ls_value ls_bert_embeddings(ls_builder *b, ls_value words, const char *scope, const ls_bert_config *config,
                            size_t width);

/* classifier_dropout, or else the hidden rate. */
float ls_bert_head_dropout(ls_builder *b, const ls_encoder *encoder);
ls_value ls_bert_tag(ls_builder *b, const ls_encoder *encoder, size_t labels);

#endif
