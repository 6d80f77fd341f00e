#include "support/team_run.h"

#include "train/tensors.h"

typedef struct shared {
    team_run *run;
    ls_path folder;
    uint64_t hashes[MOST_RANKS];
} shared;

static ls_status hash_state(const ls_trainer *trainer, uint64_t *hash) {
    const ls_history *history = &trainer->history;
    *hash = XXH3_64bits(trainer->weights_hash, strlen(trainer->weights_hash));
    for (const ls_step_record *step = history->steps; step && step < history->steps + history->step_count;
         step++) {
        float figures[] = {step->loss, step->learning_rate, step->grad_norm, step->loss_scale};
        *hash = XXH3_64bits_withSeed(figures, sizeof figures, *hash);
    }
    for (size_t i = 0; i < history->validation_count; i++)
        *hash = XXH3_64bits_withSeed(history->validations[i].values, sizeof history->validations[i].values,
                                     *hash);
    for (const ls_weight *weight = trainer->weights.list;
         weight < trainer->weights.list + trainer->weights.count; weight++) {
        size_t bytes = ls_changing_floats(weight) * sizeof(float);
        void *values = ls_alloc(bytes, 1);
        ls_status status = bytes ? trainer->frame.device->download(trainer->frame.device, values,
                                                                   weight->views[LS_VIEW_VALUE], bytes)
                                 : LS_OK;
        *hash = XXH3_64bits_withSeed(values, bytes, *hash);
        ls_free(values);
        LS_TRY(status);
    }
    return LS_OK;
}

static ls_status train(shared *s, ls_trainer *trainer) {
    team_run *run = s->run;
    if (run->on_event)
        LS_TRY(ls_trainer_add_callback(trainer,
                                       &(ls_callback){sizeof(ls_callback), run->on_event, .user = run}));
    if (run->folder) /* which only the first rank may touch */
        LS_TRY(ls_trainer_open(
            trainer, rank_of(trainer) ? "/dev/null/no such folder" : s->folder.text,
            &(ls_folder_options){sizeof(ls_folder_options), .keep_checkpoints = 1, .resume = true}));
    ls_fit_options options;
    ls_fit_options_init(&options, sizeof options);
    options.stop_after = run->stop_after;
    LS_TRY(run->drive ? run->drive(trainer) : ls_trainer_fit(trainer, &options));
    return hash_state(trainer, &s->hashes[rank_of(trainer)]);
}

static ls_status run_rank(ls_ranks *ranks, void *user) {
    shared *s = user;
    run_plan own = plan;
    own.layout.ranks = ranks;
    if (s->run->vary)
        s->run->vary(ls_ranks_index(ranks), &own);
    ls_trainer *trainer;
    LS_TRY(s->run->create
               ? s->run->create(&trainer, &own)
               : ls_trainer_create(&trainer, own.model, own.train, own.eval, &own.recipe, &own.layout));
    ls_status status = train(s, trainer);
    if (ls_is_first_rank(ranks)) {
        s->run->progress = trainer->progress;
        for (size_t i = 0; ls_trainer_warning(trainer, i); i++)
            snprintf(s->run->last_warning, sizeof s->run->last_warning, "%s", ls_trainer_warning(trainer, i));
    }
    ls_trainer_free(trainer);
    return status;
}

ls_status run_team(team_run *run, size_t ranks) {
    shared s = {run, .folder = scratch_path(run->folder ? run->folder : "")};
    ls_status status = on_ranks(ranks, run_rank, &s);
    for (size_t rank = 1; rank < ranks; rank++)
        assert_int_equal(s.hashes[rank], s.hashes[0]);
    run->hash = s.hashes[0];
    return status;
}

uint64_t hash_of_team(team_run run, size_t ranks) {
    assert_ok(run_team(&run, ranks));
    return run.hash;
}
