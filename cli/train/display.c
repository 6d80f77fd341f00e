#include "train/display.h"

#include "message.h"
#include "report.h"
#include "task.h"
#include "team.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    LOSS_WINDOW = 20 /* The loss shown is a moving average over about this many steps. */
};

void display_warnings(display *screen, const ls_trainer *trainer) {
    for (const char *text; (text = ls_trainer_warning(trainer, screen->warnings_shown));
         screen->warnings_shown++)
        warning("%s", text);
}

static void describe_goal(const ls_trainer *trainer, buffer *out) {
    size_t labels = 0;
    while (ls_trainer_label(trainer, labels))
        labels++;
    task kind = task_named(ls_trainer_recipe(trainer)->task);
    if (kind == TASK_REGRESS || kind == TASK_EMBED)
        buffer_printf(out, "to %s", task_name(kind));
    else if (task_writes_text(kind))
        buffer_add_string(out, kind == TASK_LM ? "cut from the text" : "to write text");
    else
        buffer_printf(out, "in %zu %s", labels, kind == TASK_TAG ? "tags" : "classes");
}

static void print_plan(const ls_trainer *trainer) {
    const ls_recipe *recipe = ls_trainer_recipe(trainer);
    const ls_layout *layout = ls_trainer_layout(trainer);
    const ls_progress *run = ls_trainer_progress(trainer);
    double epochs = (double)run->total_steps / (double)run->steps_per_epoch;
    buffer goal = {0};
    describe_goal(trainer, &goal);
    char ranks[48] = "";
    if (layout->ranks)
        snprintf(ranks, sizeof ranks, "%zu ranks, the first of ", ls_ranks_count(layout->ranks));
    note("Training on %" PRIu64 " sample%s %s with %s%" PRId32 " thread%s (%s)", run->train_size,
         plural(run->train_size), goal.data, ranks, layout->threads, plural((uint64_t)layout->threads),
         layout->isa);
    buffer_free(&goal);
    if (run->stages_busy)
        note("Pipeline: %" PRId32 " stage%s with a balance of %s, %" PRId32 " chunk%s, %s", layout->stages,
             plural((uint64_t)layout->stages), layout->balance, layout->chunks,
             plural((uint64_t)layout->chunks), layout->pipeline);
    if (recipe->eval_fraction > 0)
        note("Holding out %" PRIu64 " sample%s to validate on", run->eval_size, plural(run->eval_size));
    if (layout->max_memory) {
        char pieces[64] = "whole batches";
        if (run->stages_busy)
            snprintf(pieces, sizeof pieces, "those chunks");
        else if (layout->micro_batch)
            snprintf(pieces, sizeof pieces, "micro-batches of %" PRId32 " of the longest texts",
                     layout->micro_batch);
        note("To fit %" PRIu64 " MiB: %s, %s recomputation", layout->max_memory >> 20, pieces,
             layout->recompute ? "with" : "without");
    }
    char head[48] = "";
    if (recipe->head_learning_rate != recipe->learning_rate)
        snprintf(head, sizeof head, "head %g, ", recipe->head_learning_rate);
    char length[32] = "";
    if (recipe->max_length) /* images have none */
        snprintf(length, sizeof length, "max length %" PRId32 ", ", recipe->max_length);
    note("Recipe: %.3g epoch%s (%" PRId64 " step%s), batch size %" PRId32
         ", lr %g (%s%s, warm-up %g), %sseed %" PRIu64,
         epochs, epochs == 1 ? "" : "s", run->total_steps, plural((uint64_t)run->total_steps),
         recipe->batch_size, recipe->learning_rate, head, recipe->schedule, recipe->warmup_steps, length,
         recipe->seed);
    if (run->checkpoint_step >= 0)
        note("Resuming from the checkpoint of step %" PRId64, run->step);
}

static double fraction_done(const ls_progress *run) {
    return (double)run->step / (double)run->total_steps;
}

static void show_bar(display *screen, const ls_progress *run) {
    if (!progress_is_due(&screen->meter))
        return;
    char title[64], detail[96];
    int digits = snprintf(NULL, 0, "%" PRId64, run->total_steps);
    snprintf(title, sizeof title, "Step %*" PRId64 "/%" PRId64, digits, run->step, run->total_steps);
    if (run->validated)
        snprintf(detail, sizeof detail, "validating %" PRIu64 " of %" PRIu64, run->validated, run->eval_size);
    else
        snprintf(detail, sizeof detail, "loss %.4f, %.0f samples/s", screen->loss,
                 (double)run->samples / run->seconds);
    progress_show(&screen->meter, title, fraction_done(run), detail);
}

void display_validation(const ls_trainer *trainer) {
    const ls_progress *run = ls_trainer_progress(trainer);
    const ls_recipe *recipe = ls_trainer_recipe(trainer);
    const ls_metrics *metrics = ls_trainer_metrics(trainer);
    bool marked = (recipe->patience || recipe->keep_best) && run->best_step == run->step;
    buffer figures = {0};
    add_metrics_line(&figures, metrics);
    if (run->step)
        note("Epoch %.4g, step %" PRId64 ": validation %s%s",
             (double)run->step / (double)run->steps_per_epoch, run->step, figures.data,
             marked ? " (best so far)" : "");
    else
        note("Before tuning: validation %s", figures.data);
    buffer_free(&figures);
}

static void print_busy_shares(const ls_trainer *trainer) {
    buffer shares = {0};
    for (int32_t stage = 0; stage < ls_trainer_layout(trainer)->stages; stage++)
        buffer_printf(&shares, "%s%.0f%%", stage ? ", " : "",
                      100 * ls_trainer_progress(trainer)->stages_busy[stage]);
    note("The stages were busy for %s of the pipeline's time", shares.data);
    buffer_free(&shares);
}

static void print_end(const display *screen, const ls_trainer *trainer) {
    const ls_progress *run = ls_trainer_progress(trainer);
    const ls_recipe *recipe = ls_trainer_recipe(trainer);
    if (run->stopped)
        note("Stopping early: the %s has not improved for %" PRId32 " validation%s", recipe->monitor,
             recipe->patience, plural((uint64_t)recipe->patience));
    note("Trained %" PRId64 " step%s in %s, %.0f samples/s, loss %.4f", run->step,
         plural((uint64_t)run->step), format_duration(run->seconds).text, (double)run->samples / run->seconds,
         screen->steps_seen ? screen->loss : run->loss);
    if (ls_trainer_layout(trainer)->ranks && screen->steps_seen)
        note("Each step, rank 0 sent %.3g MB and spent %.3g ms in MPI",
             (double)run->bytes_sent / 1e6 / (double)screen->steps_seen,
             run->seconds_waiting * 1e3 / (double)screen->steps_seen);
    if (run->stages_busy && screen->steps_seen)
        print_busy_shares(trainer);
    if (recipe->keep_best)
        note("Keeping the weights of step %" PRId64 ", which had the best %s", run->best_step,
             recipe->monitor);
}

static ls_status on_event(void *user, ls_trainer *trainer, ls_event event) {
    display *screen = user;
    const ls_progress *run = ls_trainer_progress(trainer);
    team_set_busy(true);
    switch (event) {
    case LS_EVENT_FIT_START:
        print_plan(trainer);
        break;
    case LS_EVENT_TRAIN_START:
        screen->meter = progress_start();
        screen->meter.head_start = fraction_done(run);
        break;
    case LS_EVENT_BATCH_END:
        screen->steps_seen++;
        screen->loss += (run->loss - screen->loss) /
                        (double)(screen->steps_seen < LOSS_WINDOW ? screen->steps_seen : LOSS_WINDOW);
        show_bar(screen, run);
        break;
    case LS_EVENT_VALIDATION_BATCH_END:
        show_bar(screen, run);
        break;
    case LS_EVENT_VALIDATION_END:
        display_validation(trainer);
        break;
    case LS_EVENT_TRAIN_END:
        print_end(screen, trainer);
        break;
    default:
        break;
    }
    team_set_busy(false);
    return LS_OK;
}

void display_attach(display *screen, ls_trainer *trainer) {
    *screen = (display){0};
    ls_callback callback;
    ls_callback_init(&callback, sizeof callback);
    callback.on_event = on_event;
    callback.user = screen;
    check(ls_trainer_add_callback(trainer, &callback));
    display_warnings(screen, trainer);
}
