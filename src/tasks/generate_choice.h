/* Choosing the next token from a row of logits. */
#ifndef LS_TASKS_GENERATE_CHOICE_H
#define LS_TASKS_GENERATE_CHOICE_H

#include "kernels/kernels.h"

/* As in ls_generate_options. */
typedef struct ls_choice_rule {
    double temperature;
    size_t top_k;
    double top_p;
} ls_choice_rule;

enum {
    LS_NO_CHOICE = -1
};

/* In bytes; a multiple of 8. */
size_t ls_choice_scratch(const ls_choice_rule *rule, size_t count);

/* Returns LS_NO_CHOICE if a logit is not finite. Sampling reads `bits`, which are uniformly random, as a
 * fraction of the way through the kept tokens' probabilities, in the order of their ids. */
int32_t ls_choose_token(const ls_kernels *kernels, const ls_choice_rule *rule, const float *logits,
                        size_t count, uint64_t bits, void *scratch);

#endif
