/* Small training runs on the bert-classifier fixture's recorded texts. */
#ifndef LS_TEST_RUNS_H
#define LS_TEST_RUNS_H

#include "support/models.h"

/* What a test changes before it starts a trainer. */
typedef struct run_plan {
    ls_model *model;
    ls_dataset *train, *eval; /* both the same 22 samples, of which one is cut, with a warning */
    ls_recipe recipe;         /* 14 steps, 6 to an epoch, with dropout */
    ls_layout layout;
} run_plan;

extern run_plan plan;

/* A cmocka set-up and teardown for `plan`. */
int plan_set_up(void **state);
int plan_tear_down(void **state);
#define PLANNED_TEST(name) cmocka_unit_test_setup_teardown(name, plan_set_up, plan_tear_down)

ls_status try_trainer(ls_trainer **out);
ls_trainer *new_trainer(void);

typedef struct hash_text {
    char text[33];
} hash_text;

/* Of the trainer's current weights, which it saves as the scratch folder "hashed". */
hash_text hash_weights(ls_trainer *trainer);

/* Fits, hashes and frees. */
hash_text hash_after_fit(ls_trainer *trainer);

void add_callback(ls_trainer *trainer, ls_status (*on_event)(void *, ls_trainer *, ls_event), void *user);

bool same_scratch_files(const char *first, const char *second);

#endif
