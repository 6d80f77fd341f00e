/* Runs the same work on the CPU and on the CUDA device, and fails at the first op whose bits differ. */
#ifndef LS_TEST_TWO_DEVICES_H
#define LS_TEST_TWO_DEVICES_H

#include "data/samples.h"

/* One step's gradients: every stored value after every launch, the gradients, and the running statistics. */
void assert_same_training(const ls_plan *plan, const ls_samples *samples, size_t group_size);

/* The forward program, for each of `count` chunks in turn. With a page size, they continue each other's
 * texts.
 */
void assert_same_inference(const ls_plan *plan, const ls_batch *chunks, size_t count, size_t page_size);

typedef struct test_operand {
    const void *data; /* NULL for zeros */
    size_t bytes;
} test_operand;

/* One launch, and what it leaves in its result, which is operands[0], and in its inputs, which follow. */
void assert_same_launch(const ls_node *node, ls_pass pass, const test_operand *operands, size_t count);

/* Makes those cut up their work as for a GPU of this many processors; 0 means as many as it has. */
void plan_for_processors(size_t count);

/* Whether any of those has run an op of this name. */
bool was_compared(const char *name);

#endif
