#include "support/runs.h"

run_plan plan;

int plan_set_up(void **state) {
    (void)state;
    json_t *recorded = load_json(fixture_path("bert-classifier").text, "training.json");
    plan = (run_plan){.model = load_fixture("bert-classifier"),
                      .train = recorded_dataset(recorded),
                      .eval = recorded_dataset(recorded)};
    json_decref(recorded);
    ls_recipe_init(&plan.recipe, sizeof plan.recipe);
    ls_layout_init(&plan.layout, sizeof plan.layout);
    plan.recipe.max_steps = 14;
    plan.recipe.batch_size = 4;
    plan.recipe.group_size = 2;
    plan.recipe.learning_rate = 3e-3;
    plan.recipe.dropout = 0.1;
    plan.layout.threads = 1;
    return 0;
}

int plan_tear_down(void **state) {
    ls_dataset_free(plan.train);
    ls_dataset_free(plan.eval);
    ls_model_free(plan.model);
    return release_guarded(state);
}

ls_status try_trainer(ls_trainer **out) {
    return ls_trainer_create(out, plan.model, plan.train, plan.eval, &plan.recipe, &plan.layout);
}

ls_trainer *new_trainer(void) {
    ls_trainer *trainer;
    assert_ok(try_trainer(&trainer));
    return trainer;
}

hash_text hash_weights(ls_trainer *trainer) {
    ls_path folder = scratch_path("hashed");
    hash_text hash;
    assert_ok(ls_trainer_save(trainer, folder.text, true));
    memcpy(hash.text, ls_trainer_weights_hash(trainer), sizeof hash.text);
    return hash;
}

hash_text hash_after_fit(ls_trainer *trainer) {
    assert_ok(ls_trainer_fit(trainer, NULL));
    hash_text hash = hash_weights(trainer);
    ls_trainer_free(trainer);
    return hash;
}

void add_callback(ls_trainer *trainer, ls_status (*on_event)(void *, ls_trainer *, ls_event), void *user) {
    assert_ok(ls_trainer_add_callback(trainer, &(ls_callback){sizeof(ls_callback), on_event, .user = user}));
}

bool same_scratch_files(const char *first, const char *second) {
    ls_path paths[] = {scratch_path(first), scratch_path(second)};
    char *bytes[2];
    size_t sizes[2];
    for (size_t i = 0; i < 2; i++)
        assert_ok(ls_read_file(paths[i].text, SIZE_MAX, &bytes[i], &sizes[i]));
    bool same = sizes[0] == sizes[1] && memcmp(bytes[0], bytes[1], sizes[0]) == 0;
    ls_free(bytes[0]);
    ls_free(bytes[1]);
    return same;
}
