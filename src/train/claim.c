#include "train/claim.h"

#include "formats/checksums.h"
#include "train/record.h"
#include "train/save.h"
#include "train/shelf.h"
#include "train/tensors.h"

#include <stdlib.h>

typedef struct contents {
    const char *folder;
    ls_path shelf;
    json_t *record;    /* the folder's, if it is lockstep's */
    json_t *successor; /* that of an unfinished run that was allowed to replace the model */
    bool model, finished;
    int64_t checkpoint; /* the latest; -1 for none */
} contents;

static ls_status refuse_foreign_files(const contents *found) {
    static const char *const live_files[] = {LS_RECORD_FILE, LS_LOG_FILES, NULL};
    ls_status status =
        found->model && !found->successor ? ls_staging_check_absent(found->shelf.text, live_files) : LS_OK;
    bool foreign = status == LS_ERR_EXISTS;
    LS_TRY(foreign ? LS_OK : status);
    bool recorded = found->successor || (found->record && !found->model);
    for (int64_t step = found->checkpoint; !recorded && step >= 0;) {
        foreign |= !ls_shelf_is_marked(found->folder, step);
        LS_TRY(ls_shelf_find(found->folder, step, &step));
    }
    return foreign
               ? ls_fail(
                     LS_ERR_ARGUMENT,
                     "%s holds another program's checkpoints or logs, under names that lockstep would use",
                     found->shelf.text)
               : LS_OK;
}

/* Every resume reads the model that the run began with. */
static ls_status protect_first_model(const ls_model *model, const contents *found, bool resume) {
    ls_path real;
    if (!model || !model->absolute_folder || !realpath(found->folder, real.text))
        return LS_OK;
    size_t length = strlen(real.text);
    const char *rest = strncmp(model->absolute_folder, real.text, length) == 0
                           ? model->absolute_folder + length
                           : "elsewhere";
    if (strncmp(rest, "/" LS_SHELF "/", sizeof LS_SHELF + 1) == 0)
        return ls_fail(LS_ERR_ARGUMENT,
                       "the run would remove %s, the model that it starts from; copy it elsewhere, or choose "
                       "another output folder",
                       model->folder);
    if (!*rest && resume && !found->successor)
        return ls_fail(LS_ERR_ARGUMENT,
                       "%s is both the model and the output, and has no unfinished run, so resuming would "
                       "train it again; choose another output folder, or do not resume",
                       found->folder);
    return LS_OK;
}

static ls_status adopt_finished_run(ls_trainer *trainer, const contents *found) {
    LS_TRY(ls_record_compare(trainer, found->record, found->folder));
    const char *wanted =
        json_string_value(json_object_get(json_object_get(found->record, "result"), "weights_hash"));
    ls_path weights;
    char hash[LS_HASH_TEXT_SIZE] = "";
    LS_TRY(ls_path_format(&weights, "%s/model.safetensors", found->folder));
    if (ls_is_file(weights.text))
        LS_TRY(ls_hash_file(weights.text, hash));
    if (!wanted || strcmp(hash, wanted) != 0)
        return ls_fail(LS_ERR_EXISTS, "the run in %s has finished, but %s is not the file that it wrote",
                       found->folder, weights.text);
    LS_TRY(ls_record_adopt(trainer, found->record, found->folder));
    LS_TRY(ls_load_tensors(trainer, ls_trained_tensors(trainer), found->folder));
    memcpy(trainer->weights_hash, hash, sizeof hash);
    trainer->progress.finished = true;
    return LS_OK;
}

static ls_status decide(ls_trainer *trainer, const ls_folder_options *options, const contents *found,
                        ls_claim *claim) {
    bool is_successor =
        found->successor && ls_record_compare(trainer, found->successor, found->folder) == LS_OK;
    bool may_replace = options->overwrite || (options->resume && is_successor);
    bool unfinished = found->checkpoint >= 0 && (found->successor || !found->finished);
    if (options->resume && found->finished) {
        ls_status status = adopt_finished_run(trainer, found);
        bool untidy = trainer->folder.lock.abandoned && (is_successor || !found->successor);
        *claim = untidy ? LS_CLAIM_FINISHED_UNTIDY : LS_CLAIM_FINISHED;
        if ((status != LS_ERR_ARGUMENT && status != LS_ERR_EXISTS) || (!unfinished && !may_replace))
            return status;
    }
    *claim = options->resume && unfinished ? LS_CLAIM_CONTINUED : LS_CLAIM_REPLACED;
    if (*claim == LS_CLAIM_CONTINUED) {
        const json_t *live = found->successor ? found->successor : found->model ? NULL : found->record;
        if (live && (found->successor || !ls_record_is_finished(live))) /* every checkpoint may be damaged */
            LS_TRY(ls_record_compare(trainer, live, found->folder));
        return found->model && !may_replace ? ls_refuse_existing(found->folder)
                                            : ls_shelf_resume(trainer, found->folder);
    }
    if (may_replace)
        return LS_OK;
    if (unfinished)
        return ls_fail(LS_ERR_EXISTS, "%s holds an unfinished run, with a checkpoint at step %" PRId64,
                       found->folder, found->checkpoint);
    bool left_by_a_run =
        trainer->folder.lock.abandoned || (found->record && !ls_record_is_finished(found->record));
    return left_by_a_run && !found->model ? LS_OK : ls_refuse_existing(found->folder);
}

static ls_status survey(contents *found) {
    LS_TRY(ls_path_format(&found->shelf, "%s/" LS_SHELF, found->folder));
    LS_TRY(ls_shelf_find(found->folder, INT64_MAX, &found->checkpoint));
    LS_TRY(ls_record_load(&found->record, found->folder));
    LS_TRY(ls_record_load(&found->successor, found->shelf.text));
    found->model = ls_holds_model(found->folder);
    found->finished = found->model && ls_record_is_finished(found->record);
    return LS_OK;
}

ls_status ls_claim_folder(ls_trainer *trainer, const ls_folder_options *options, ls_claim *claim) {
    contents found = {.folder = trainer->folder.path};
    ls_status status = survey(&found);
    if (status == LS_OK)
        status = refuse_foreign_files(&found);
    if (status == LS_OK)
        status = protect_first_model(trainer->tuning.task.model, &found, options->resume);
    if (status == LS_OK)
        status = decide(trainer, options, &found, claim);
    json_decref(found.record);
    json_decref(found.successor);
    return status;
}
