/* Columns that nobody named. Each call gives roles only to free columns, and only if the choice is clear. */
#ifndef CLI_DATA_INFERENCE_H
#define CLI_DATA_INFERENCE_H

#include "input.h"

/* Fills in the text, the pair, both or neither. Known names decide, such as premise and hypothesis. In a
 * narrow table so does content, if a pair is `needed` or `likely`. */
void infer_pair(input *in, bool needed, bool likely);

/* The same for seq2seq's source and target, by names or else as the first and second of two columns. */
void infer_source_and_target(input *in);

/* A free column that is named as a text's answer would be, or LS_NO_COLUMN. */
size_t unread_target(const input *in);

bool has_label_column(const input *in);

void infer_negatives(input *in);

/* These two end the command if they find none; but embeddings can do without scores. */
void infer_text(input *in);
void infer_label(input *in, task kind);

#endif
