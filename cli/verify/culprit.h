/* Finding the op at which two layouts part, by running both again with --dump-hashes. */
#ifndef CLI_VERIFY_CULPRIT_H
#define CLI_VERIFY_CULPRIT_H

#include "verify/layouts.h"

/* `extent` is the steps of a train job, or the rows of an embed job. Returns
 * {"op": "layer_norm", "value": NAME, "step": 1}, or null if either layout cannot be dumped or they now
 * agree. */
json_t *find_culprit(const user_job *job, const layout *first, const layout *other, int32_t extent,
                     double time_limit);

/* The first entry of a comparison's tensors that does not pass; NULL if all do. */
const json_t *first_different_tensor(const json_t *comparison);

#endif
