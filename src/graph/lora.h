/* LoRA, as a pass: a linear layer x W^T becomes x W^T + scale dropout(x) A^T B^T, with A and B thin. */
#ifndef LS_GRAPH_LORA_H
#define LS_GRAPH_LORA_H

#include "graph/rewrite.h"

/* A saved tensor that gets a term. Q, K and V each have their own, as in PEFT. */
typedef struct ls_lora_term {
    size_t parameter, part;
    bool stored_by_input; /* as [inputs, outputs] */
    ls_value a, b;        /* [rank, inputs] and [outputs, rank]; only while the pass runs */
} ls_lora_term;

typedef struct ls_lora {
    size_t rank; /* 0: there is no LoRA */
    float scale, dropout_rate;
    ls_lora_term *terms; /* in the order of the graph */
    size_t count, capacity;
    size_t first_parameter; /* from here on they are each term's A and B in turn */
} ls_lora;

/* Lists a term for every tensor of the linear layers among the first `nodes`, for the caller to choose from.
 */
LS_NODISCARD ls_status ls_lora_find_terms(ls_lora *lora, const ls_graph *graph, size_t nodes);

/* Adds the listed terms to those layers. */
LS_NODISCARD ls_status ls_lora_insert(ls_lora *lora, ls_program *program);

/* The term that has this parameter as its A or B; NULL for any other. */
static inline const ls_lora_term *ls_lora_term_of(const ls_lora *lora, size_t parameter) {
    return lora->count && parameter >= lora->first_parameter
               ? &lora->terms[(parameter - lora->first_parameter) / 2]
               : NULL;
}

/* The term that is added to this tensor, or NULL. */
ls_lora_term *ls_lora_term_for(const ls_lora *lora, size_t parameter, size_t part);

/* The length of a tensor's name without its last dotted part, which leaves its module's. */
int ls_module_name_length(const char *name);

#endif
