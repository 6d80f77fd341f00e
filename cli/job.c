#include "job.h"

#include "dump.h"
#include "job_recipe.h"
#include "message.h"
#include "stamp.h"
#include "team.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_BLOCK_BYTES = 64 << 10,
    LEAST_BLOCK_BYTES = 4 << 10
};

static const double BLOCK_SECONDS = 4, SYNC_SECONDS = 2;

static const char STOPPED[] = "lockstep: stopped; to continue, run the command again with --resume\n";
static const char WORK_IS_KEPT[] = "lockstep: the work so far is kept; to continue, put this right and run "
                                   "the command again with --resume\n";

#define HOW_TO_DISCARD "--overwrite in place of --resume discards the work"

const flag job_flags[] = {
    {"--resume", NULL, FLAG_SWITCH, SETTING(resume),
     .help = "continue an interrupted job; start afresh if there is none"},
    {"--overwrite", NULL, FLAG_SWITCH, SETTING(overwrite), .help = "discard an interrupted job's work"},
    {"--max-rows", "N", FLAG_INT64, SETTING(max_rows), .least = 1,
     .help = "read only the first N records, for a trial", .otherwise = "all"},
    {"--shard", "I/N", FLAG_NAME, SETTING(shard),
     .help = "do only the I-th of N runs of rows, from 1/N to N/N; end to end, the outputs are the whole"},
    DUMP_FLAG("the model's"),
    DUMP_HASHES_FLAG,
    {0},
};

static bool writes_a_file(const job *work) {
    return work->flow.out.destination != NULL;
}

static json_t *recipe_of(job *work) {
    if (work->recipe)
        return work->recipe;
    work->recipe = job_recipe(work->command_name, work->engine.model, &work->flow, work->part, work->total);
    const char *key;
    json_t *value;
    json_object_foreach(work->extra_recipe, key, value) {
        json_put(work->recipe, key, json_incref(value));
    }
    return work->recipe;
}

/* Opening */

static void check_flags(const settings *given, shard part) {
    if (!given->out && (given->resume || given->shard))
        fail(EXIT_BAD_INPUT, "%s needs --out", given->resume ? "--resume" : "--shard");
    if (given->resume && given->overwrite)
        fail(EXIT_BAD_INPUT, "give --resume or --overwrite, not both");
    if (given->resume && (given->dump || given->dump_hashes))
        fail(EXIT_BAD_INPUT, "a dump would lack the rows that --resume skips; give one or the other");
    if (part.count > 1 && !stream_can_rewind(given))
        fail(EXIT_BAD_INPUT,
             "--shard counts the rows first, so FILE must be a regular file, not standard input "
             "or a pipe; it may be gzipped");
}

/* Until they hold work, the two files go with the process. */
static void set_files_disposable(job *work, bool disposable) {
    process_set_unfinished_file(disposable ? work->flow.out.temporary : NULL);
    process_set_lock_file(disposable ? work->log.path : NULL);
}

static json_t *find_unfinished(job *work) {
    mark first;
    json_t *heading = journal_heading(&work->log);
    if (heading && journal_next(&work->log, &first))
        return heading;
    json_decref(heading);
    return NULL;
}

static void open_files(job *work, const settings *given) {
    output *out = &work->flow.out;
    process_hold_signals(NULL, NULL);
    journal_open(&work->log, output_name_beside(out, ".lockstep-progress"), out->name);
    if (work->log.size == 0)
        process_set_lock_file(work->log.path);
    output_open_lasting(out, output_name_beside(out, ".lockstep-partial"), given->file);
    bool is_empty = output_size(out) == 0;
    if (!is_empty && !given->overwrite)
        work->unfinished = find_unfinished(work);
    /* Even --overwrite discards nothing until the model and the input have opened. */
    set_files_disposable(work, is_empty || (!work->unfinished && !given->overwrite));
    process_set_last_words(STOPPED);
    process_pause_on_signals(true);
    process_release_signals();

    if (work->unfinished && !given->resume)
        fail(EXIT_BAD_INPUT,
             "an earlier job left unfinished work on %s; continue it with --resume, or discard it with "
             "--overwrite",
             out->name);
}

void job_open(job *work, const char *command_name, const settings *given) {
    *work = (job){.flow.given = given, .command_name = command_name, .part = shard_parse(given->shard)};
    check_flags(given, work->part);
    if (!team_is_first()) {
        work->flow.out = (output){.fd = -1, .is_relayed = true};
        process_pause_on_signals(given->out != NULL);
        return;
    }
    output_locate(&work->flow.out, given->out, given->file);
    if (writes_a_file(work))
        open_files(work, given);
    else if (given->resume)
        fail(EXIT_BAD_INPUT, "--resume needs --out to name a regular file, which %s is not",
             work->flow.out.name);
}

void job_open_input(job *work, input_request request) {
    if (team_is_first()) {
        stream_open_input(&work->flow, work->flow.given, request);
    } else {
        work->flow.request = request;
        work->flow.in.kind = request.kind;
    }
}

void job_keep_columns(job *work, json_t *results) {
    stream *flow = &work->flow;
    if (team_is_first())
        kept_columns_choose(&flow->kept, &flow->in, &flow->given->kept_columns, results);
    else
        json_decref(results);
}

static json_t *model_as_given(const settings *given) {
    return must_have(json_pack("[oo]", json_for_argument(given->model),
                               json_for_argument(given->hub.revision ? given->hub.revision : "main")));
}

/* A branch may have moved since the job started. */
void job_load_model(job *work) {
    settings pinned = *work->flow.given;
    json_t *asked = model_as_given(&pinned);
    json_t *earlier = work->unfinished ? json_incref(work->unfinished) : json_null();
    if (team_ranks())
        earlier = team_take_from_first(earlier);
    const char *commit = json_string_value(json_object_get(earlier, "commit"));
    if (commit && json_equal(asked, json_object_get(earlier, "model")))
        pinned.hub.revision = commit;
    json_decref(asked);
    work->engine = runner_open(&pinned);
    dump_context(work->engine.context, work->flow.given);
    json_decref(earlier);
}

/* Starting */

static void go_to_first_row(job *work) {
    stream_rewind(&work->flow);
    if (work->part.count > 1) {
        row_range rows = shard_rows(work->part, work->total);
        stream_narrow(&work->flow, rows.first, rows.count);
    }
}

static void enter_shard(job *work) {
    stream_skip_to(&work->flow, UINT64_MAX);
    work->total = work->flow.rows;
    go_to_first_row(work);
    row_range rows = shard_rows(work->part, work->total);
    if (rows.count)
        note("Shard %s is rows %" PRIu64 " to %" PRIu64 " of %" PRIu64, work->flow.given->shard,
             rows.first + 1, rows.first + rows.count, work->total);
    else
        note("Shard %s is empty: there are fewer rows than shards", work->flow.given->shard);
}

static void refuse_other_recipe(job *work) {
    buffer changes = {0};
    job_recipe_add_changes(&changes, json_object_get(work->unfinished, "recipe"), recipe_of(work));
    if (changes.size)
        fail(EXIT_BAD_INPUT, "cannot resume %s: %s (" HOW_TO_DISCARD ")", work->flow.out.name, changes.data);
    buffer_free(&changes);
}

static void refuse_other_input(job *work, const mark *previous, const mark *next) {
    stream *flow = &work->flow;
    stream_skip_to(flow, next->rows);
    if (flow->rows < next->rows)
        fail(EXIT_BAD_INPUT,
             "cannot resume %s: the input changed: %s ends after %" PRIu64
             " row%s, and more were done (" HOW_TO_DISCARD ")",
             flow->out.name, flow->in.name, flow->rows, plural(flow->rows));
    if (!digest_is(flow->read, next->input)) {
        uint64_t before = shard_rows(work->part, work->total).first;
        fail(EXIT_BAD_INPUT,
             "cannot resume %s: the input changed, or is read with other flags: %s differs somewhere in rows "
             "%" PRIu64 " to %" PRIu64 ", which were done (" HOW_TO_DISCARD ")",
             flow->out.name, flow->in.name, before + previous->rows + 1, before + next->rows);
    }
}

/* Follows the marks for as long as the output bears them out, with `written` and the input in step.
 * Returns the last of those, or `start`. Neither file is changed. */
static mark replay(job *work, mark start, digest *written) {
    const output *out = &work->flow.out;
    digest *trial = digest_create();
    mark good = start, next;
    json_decref(journal_heading(&work->log));
    for (; journal_next(&work->log, &next); good = next) {
        if (!digest_add_file(trial, out->fd, good.bytes, next.bytes, out->temporary) ||
            !digest_is(trial, next.output)) {
            warning("%s is damaged or cut short after row %" PRIu64 "; the work from there on is done again",
                    out->temporary, good.rows);
            break;
        }
        refuse_other_input(work, &good, &next);
        digest_copy(written, trial);
    }
    digest_free(trial);
    return good;
}

/* The header goes last, because a .npy file's is known last. `sum` holds all that follows it. */
static digest_text add_head(const job *work, digest *sum, int fd) {
    digest_add_file(sum, fd, 0, work->head_size, work->flow.out.name);
    return digest_read(sum);
}

static bool is_as_stamped(const job *work, int fd, const stamp *made) {
    digest *sum = digest_create();
    digest_add_file(sum, fd, work->head_size, UINT64_MAX, work->flow.out.name);
    bool same = strcmp(add_head(work, sum, fd).text, made->output.text) == 0;
    digest_free(sum);
    return same;
}

/* Completes "X ...", or is NULL if the file `fd` is this job's result. */
static const char *why_not_finished(job *work, int fd) {
    stream *flow = &work->flow;
    stamp made;
    if (!stamp_read(fd, &made))
        return "exists, but does not record which job made it";
    if (strcmp(job_recipe_digest(recipe_of(work)).text, made.recipe.text) != 0)
        return "was made by a job with another model, other options or other input";
    if (!is_as_stamped(work, fd, &made))
        return "has been changed since it was made";
    stream_skip_to(flow, UINT64_MAX);
    if (digest_is(flow->read, made.input))
        return NULL;
    if (!stream_can_rewind(flow->given))
        fail(EXIT_BAD_INPUT,
             "%s is the finished result of other input, and %s cannot be read twice; leave out --resume to "
             "replace it",
             flow->out.name, flow->in.name);
    go_to_first_row(work);
    return "was made from other input";
}

static void exit_if_finished(job *work) {
    const output *out = &work->flow.out;
    int fd = open(out->destination, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    const char *reason = why_not_finished(work, fd);
    close(fd);
    if (!reason) {
        note("%s is already finished, with %" PRIu64 " row%s", out->name, work->flow.rows,
             plural(work->flow.rows));
        process_exit(0);
    }
    note("%s %s; starting afresh, to replace it", out->name, reason);
}

static void set_work_kept(job *work, bool kept) {
    set_files_disposable(work, !kept);
    process_set_advice(kept ? WORK_IS_KEPT : NULL);
}

static void start_ranks(job *work) {
    const settings *given = work->flow.given;
    json_t *recipe = job_recipe_of_rank(work->command_name, work->engine.model, given);
    json_object_update(recipe, work->extra_recipe);
    output_format format = output_format_of(given->out, FORMAT_JSONL | FORMAT_CSV | FORMAT_NPY);
    json_put(recipe, "the format of --out",
             json_string(format == FORMAT_CSV   ? "csv"
                         : format == FORMAT_NPY ? "npy"
                                                : "jsonl"));
    team_compare(recipe);
    relay_start(&work->flow);
    work->flow.least_rows = ls_ranks_count(team_ranks());
}

void job_start(job *work) {
    stream *flow = &work->flow;
    if (team_ranks())
        start_ranks(work);
    if (!team_is_first())
        return;
    if (work->part.count > 1)
        enter_shard(work);
    if (!writes_a_file(work))
        return;

    work->head_size = flow->out.pending.size;
    flow->read = digest_create();
    digest *written = digest_create();
    mark done = {.bytes = work->head_size};
    if (work->unfinished) {
        refuse_other_recipe(work);
        done = replay(work, done, written);
    } else if (flow->given->resume) {
        exit_if_finished(work);
    }
    if (done.rows)
        note("Resuming %s after %" PRIu64 " row%s", flow->out.name, done.rows, plural(done.rows));

    set_work_kept(work, done.rows > 0);
    journal_cut(&work->log, done.journal_size);
    output_continue(&flow->out, done.bytes, written);
    work->engine.cut_earlier = done.cut;
    work->clock = progress_start();
    flow->block_bytes = FIRST_BLOCK_BYTES;
}

/* Running */

static void record_progress(job *work) {
    stream *flow = &work->flow;
    if (work->log.size == 0)
        journal_add_heading(&work->log, must_have(json_pack("{soss?sO}", "model", model_as_given(flow->given),
                                                            "commit", ls_model_revision(work->engine.model),
                                                            "recipe", recipe_of(work))));
    journal_add_mark(&work->log, &(mark){.rows = flow->rows + flow->count,
                                         .bytes = output_size(&flow->out),
                                         .cut = runner_cut(&work->engine),
                                         .input = digest_read(flow->read),
                                         .output = digest_read(flow->out.written)});
    set_work_kept(work, true);
    if (progress_seconds(&work->clock) - work->synced >= SYNC_SECONDS) {
        output_sync(&flow->out, work->synced == 0);
        journal_sync(&work->log);
        work->synced = progress_seconds(&work->clock);
    }
}

/* An interruption loses the block in hand, so a slow model gets small ones. */
static void pace_blocks(job *work) {
    double seconds = fmax(progress_seconds(&work->clock) - work->block_started, 1e-6);
    double bytes = (double)work->flow.bytes.size * BLOCK_SECONDS / seconds;
    work->flow.block_bytes = (size_t)fmin(fmax(bytes, LEAST_BLOCK_BYTES), (double)work->flow.most_bytes);
}

bool job_next(job *work) {
    stream *flow = &work->flow;
    work->engine.cut_earlier += relay_collect(&work->link, flow, runner_cut(&work->engine));
    if (writes_a_file(work) && flow->count && !flow->ended) {
        output_flush(&flow->out);
        pace_blocks(work);
        record_progress(work);
    }
    bool more = team_is_first() && stream_next(flow);
    work->block_started = progress_seconds(&work->clock);
    return team_ranks() ? relay_hand_out(&work->link, flow) : more;
}

/* A job of one block is quicker to repeat than its model is to hash, so it is stamped only on request. */
static void stamp_output(job *work) {
    output *out = &work->flow.out;
    if (work->recipe || work->flow.given->resume)
        stamp_write(out->fd, &(stamp){job_recipe_digest(recipe_of(work)), digest_read(work->flow.read),
                                      add_head(work, out->written, out->fd)});
}

static void finish_file(job *work) {
    stamp_output(work);
    process_hold_signals(NULL, NULL);
    stream_close(&work->flow);
    set_files_disposable(work, false);
    process_set_advice(NULL);
    journal_remove(&work->log);
    process_set_last_words(NULL);
    process_pause_on_signals(false);
    process_take_signal(); /* There is nothing left to stop. */
    process_release_signals();
}

void job_close(job *work) {
    const settings *given = work->flow.given;
    if (writes_a_file(work))
        finish_file(work);
    else
        stream_close(&work->flow);
    runner_close(&work->engine, given);
    json_decref(work->unfinished);
    json_decref(work->recipe);
    json_decref(work->extra_recipe);
}
