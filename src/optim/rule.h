/* An optimizer, with its settings checked and complete. */
#ifndef LS_OPTIM_RULE_H
#define LS_OPTIM_RULE_H

#include "formats/json.h"
#include "graph/ops/update.h"

#include <lockstep/optimizer.h>

typedef struct ls_update_rule {
    const char *name; /* static */
    ls_optimizer_options options;
    ls_update_kind kind;
} ls_update_rule;

/* `options` may be NULL. */
LS_NODISCARD ls_status ls_update_rule_choose(ls_update_rule *rule, const char *name,
                                             const ls_optimizer_options *options);

/* The name, as "optimizer", and the settings that it reads. NULL if memory runs out. */
json_t *ls_update_rule_describe(const ls_update_rule *rule);

/* Static; NULL past the last. States with the same name mean the same. */
const char *ls_update_rule_state_name(const ls_update_rule *rule, size_t index);

/* For update number `update`, from 1. */
ls_update_settings ls_update_rule_settings(const ls_update_rule *rule, int64_t update, double schedule);

LS_NODISCARD ls_status ls_tensor_rates_check(ls_tensor_rates rates);

#endif
