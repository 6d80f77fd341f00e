/* A byte-level tokenizer is trained for tagging with a space before every word, and is saved to do the same.
 */
#ifndef LS_TASKS_PREFIX_SPACE_H
#define LS_TASKS_PREFIX_SPACE_H

#include "formats/json.h"

#include <lockstep/tokenizer.h>

/* Sets add_prefix_space in `files`, a model's texts by name, if it makes a difference to the tokenizer. */
LS_NODISCARD ls_status ls_record_prefix_space(json_t *files, const ls_tokenizer *tokenizer);

#endif
