/* Where an image becomes tokens. */
#ifndef LS_GRAPH_OPS_PATCH_TOKENS_H
#define LS_GRAPH_OPS_PATCH_TOKENS_H

#include "graph/ops.h"

/* A token row for `class_token` and then one for each pixel of `patches`, each plus its row of `positions`.
 * Every sample then has that many tokens, whatever the batch's offsets say. */
ls_value ls_patch_tokens(ls_graph *graph, ls_image patches, ls_value class_token, ls_value positions);

#endif
