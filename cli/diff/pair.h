/* Two tensors of one name, compared in constant memory. */
#ifndef CLI_DIFF_PAIR_H
#define CLI_DIFF_PAIR_H

#include "buffer.h"
#include "diff/tensor.h"

#include <lockstep/closeness.h>

/* Either may be NULL. The result is an entry of `tensors`, as docs/diff.md describes it. */
json_t *compare_pair(const tensor *a, const tensor *b, const ls_closeness_options *options);

#endif
