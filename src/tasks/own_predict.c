/* Running a user's own model on samples of numbers. */
#include "core/float_env.h"
#include "core/options.h"
#include "tasks/context.h"
#include "tasks/own.h"

static ls_status add_numbers(ls_context *context, ls_sample sample) {
    sample.label_count = sample.target_count = 0;
    ls_text arrays[LS_SAMPLE_ARRAYS];
    LS_TRY(ls_sample_arrays(arrays, &sample));
    return ls_own_add_input(&context->samples, context->model, arrays);
}

static ls_status use_numbers(ls_context *context, const ls_sample *samples, size_t count,
                             const ls_inference_options *given, float *outputs, size_t capacity) {
    ls_inference_options options = {0};
    LS_TRY(ls_options_read(&options, sizeof options, given, "ls_inference_options"));
    LS_TRY(ls_check_reads(context->model, LS_SAMPLES_OF_NUMBERS));
    if (options.prompt || options.prompt_name || options.max_length)
        return ls_fail(LS_ERR_ARGUMENT, "a graph takes no prompt and no maximum length");
    ls_compiled *plans;
    LS_TRY(ls_context_use_precision(context, options.precision, &plans));
    LS_TRY(ls_frame_check_cancelled(&context->frame));
    ls_samples_clear(&context->samples);
    for (size_t i = 0; i < count; i++) {
        ls_status status = add_numbers(context, samples[i]);
        if (status != LS_OK)
            return ls_fail(status, "samples[%zu]: %s", i, ls_last_error());
    }
    ls_type type = context->model->graph.nodes[context->model->encoder.hidden].type;
    size_t floats = (type.rows == LS_ROWS_TOKEN ? context->samples.tokens.count : count) * type.width;
    if (floats > capacity)
        return ls_fail(LS_ERR_ARGUMENT, "the outputs are %zu floats, and there is room for %zu", floats,
                       capacity);
    ls_scoring scoring = ls_context_scoring_of(context, &plans->embed);
    return ls_score_rows(&scoring, &context->samples, outputs, NULL);
}

ls_status ls_predict_samples(ls_context *context, const ls_sample *samples, size_t count,
                             const ls_inference_options *options, float *outputs, size_t capacity) {
    LS_REQUIRE(context && ((samples && outputs) || !count));
    fenv_t callers = ls_float_env_enter();
    return ls_context_leave(context, &callers,
                            use_numbers(context, samples, count, options, outputs, capacity));
}
