#include "tasks/generate.h"

#include "core/float_env.h"
#include "core/hash.h"
#include "core/options.h"
#include "graph/ops/cached_attention.h"
#include "graph/ops/last_row.h"
#include "tasks/context.h"
#include "tasks/generate_batch.h"
#include "tasks/generate_choice.h"

#include <lockstep/generate.h>
#include <math.h>

enum {
    DEFAULT_BATCH = 48, /* by which a step is long bound by arithmetic, not by reading the weights */
    LEAST_ANSWER_ROOM = 1024
};

static const size_t DEFAULT_CACHE_BYTES = (size_t)2 << 30;

static const ls_generate_options defaults = {.top_p = 1};

struct ls_generator {
    ls_plan plans[LS_PRECISIONS][2]; /* without the cache, and with it */
    ls_sequences sequences;
    float *logits; /* one pass's */
    char *scratch; /* each thread's, for sampling */
    size_t logit_capacity, scratch_capacity;
};

/* One call of ls_generate(). */
typedef struct request {
    ls_context *context;
    const ls_model *model;
    ls_generate_options options;
    ls_float_type precision;
    ls_choice_rule rule;
    ls_stops stops;
    bool has_source;
    size_t prompt_limit, positions, vocabulary;

    ls_generator *generator;
    const ls_kernels *kernels;
    const ls_plan *plan;
    ls_continuation_listener *callback;
    void *user;
    fenv_t callers;
} request;

void ls_generate_options_init(ls_generate_options *options, size_t size) {
    ls_options_init(options, size, &defaults, sizeof defaults);
}

void ls_generator_free(ls_generator *generator) {
    if (!generator)
        return;
    for (size_t precision = 0; precision < LS_PRECISIONS; precision++) {
        ls_plan_release(&generator->plans[precision][false]);
        ls_plan_release(&generator->plans[precision][true]);
    }
    ls_sequences_release(&generator->sequences);
    ls_free(generator->logits);
    ls_free(generator->scratch);
    ls_free(generator);
}

/* Setting out */

static ls_status check_options(const ls_generate_options *options) {
    if (options->max_new_tokens < 0)
        return ls_fail(LS_ERR_ARGUMENT, "max_new_tokens is %d; it must be positive", options->max_new_tokens);
    if (!isfinite(options->temperature) || options->temperature < 0)
        return ls_fail(LS_ERR_ARGUMENT, "the temperature is %g; it must be 0 or more", options->temperature);
    if (options->top_k < 0)
        return ls_fail(LS_ERR_ARGUMENT, "top-k is %d; it must be 0 or more", options->top_k);
    if (!(options->top_p >= 0 && options->top_p <= 1))
        return ls_fail(LS_ERR_ARGUMENT, "top-p is %g; it must be from 0 to 1", options->top_p);
    return ls_stops_check((ls_stops){options->stops, options->stop_count});
}

static ls_status check_model(const ls_model *model) {
    if (model->head.kind != LS_HEAD_LANGUAGE)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "the model in %s is for the task %s; generating text needs a language model, such as "
                       "distilbert/distilgpt2",
                       model->folder, ls_model_task(model));
    if (model->architecture->family == LS_ENCODER_DECODER && model->generation.decoder_start < 0)
        return ls_fail(LS_ERR_FORMAT, "the model in %s has no decoder_start_token_id", model->folder);
    return LS_OK;
}

static ls_status read_request(request *asked, ls_context *context, const ls_generate_options *given) {
    const ls_model *model = context->model;
    ls_generate_options *options = &asked->options;
    *options = defaults;
    LS_TRY(ls_options_read(options, sizeof *options, given, "ls_generate_options"));
    LS_TRY(check_options(options));
    LS_TRY(check_model(model));
    LS_TRY(ls_precision_find(&asked->precision, &options->precision));
    asked->context = context;
    asked->model = model;
    asked->rule = (ls_choice_rule){options->temperature, (size_t)options->top_k, options->top_p};
    asked->stops = (ls_stops){options->stops, options->stop_count};
    asked->has_source = model->architecture->family == LS_ENCODER_DECODER;
    asked->vocabulary = model->graph.nodes[model->head.logits].type.width;
    asked->prompt_limit = asked->positions = model->encoder.positions;
    /* Relative positions hardly run out. The tokenizer's limit alone would not do: it is that of the sources.
     */
    if (asked->has_source && !options->max_new_tokens)
        asked->positions = LS_MIN(asked->positions, LS_MAX(model->max_length, (size_t)LEAST_ANSWER_ROOM));
    return options->max_length ? ls_model_choose_length(model, options->max_length, &asked->prompt_limit)
                               : LS_OK;
}

/* The model's own graph, up to the logits of each sample's last token. `graph` is the caller's to release. */
static ls_status compile_plan(ls_plan *plan, ls_graph *graph, const request *asked) {
    ls_graph whole = ls_model_graph(asked->model, asked->precision);
    ls_value logits = asked->model->head.logits;
    LS_TRY(ls_graph_extract(graph, &whole, &logits, 1, false));
    if (!asked->options.no_cache) {
        size_t page_size;
        LS_TRY(ls_cache_attention(&(ls_program){graph, &logits, 1, graph->node_count}, &page_size));
        asked->generator->sequences.cache.page_bytes = page_size * sizeof(float);
    }
    ls_plan_options options = {
        .outputs = {ls_last_row(graph, logits)}, .output_count = 1, .fuse = !asked->context->layout.no_fuse};
    return ls_compile(plan, graph, &options);
}

static ls_status find_plan(request *asked) {
    ls_plan *plan = &asked->generator->plans[asked->precision][!asked->options.no_cache];
    asked->plan = plan;
    if (plan->launch_count)
        return LS_OK;
    ls_graph graph = {0};
    ls_status status = compile_plan(plan, &graph, asked);
    ls_graph_release(&graph);
    if (status != LS_OK)
        ls_plan_release(plan);
    return status;
}

static ls_status prepare(request *asked) {
    ls_context *context = asked->context;
    ls_device *device = context->frame.device;
    if (!context->generator)
        context->generator = ls_alloc(1, sizeof *context->generator);
    ls_generator *generator = asked->generator = context->generator;
    if (!generator)
        return ls_fail_nomem();
    LS_TRY(ls_kernels_choose(&asked->kernels, context->layout.isa));
    LS_TRY(find_plan(asked));
    LS_TRY(ls_model_weights(asked->model, device, asked->precision, &context->frame.weights));
    LS_TRY(LS_RESERVE(generator->scratch, generator->scratch_capacity,
                      device->threads * ls_choice_scratch(&asked->rule, asked->vocabulary) + 1));

    ls_sequences *sequences = &generator->sequences;
    ls_sequences_clear(sequences);
    sequences->cache.device = device;
    sequences->cached = !asked->options.no_cache;
    sequences->limits = ls_inference_limits(&context->layout);
    if (!context->layout.micro_batch)
        sequences->limits.samples = DEFAULT_BATCH;
    size_t bytes = context->layout.max_memory ? context->layout.max_memory : DEFAULT_CACHE_BYTES;
    sequences->most_pages = LS_MAX(bytes / LS_MAX(sequences->cache.page_bytes, 1), 1);
    return LS_OK;
}

/* Prompts */

/* `tokens` is empty. *cut says whether the prompt was too long, which is a bad row unless it may be cut. */
static ls_status encode_prompt(const request *asked, ls_text prompt, ls_token_list *tokens, bool *cut) {
    LS_REQUIRE(prompt.data || !prompt.size);
    const ls_model *model = asked->model;
    LS_TRY(ls_tokenizer_append(model->tokenizer, prompt, asked->prompt_limit, tokens, cut));
    if (*cut && !asked->options.max_length)
        return ls_fail(LS_ERR_BAD_ROW, "the prompt is longer than the model's limit of %zu tokens",
                       asked->prompt_limit);
    if (tokens->count == 0 && model->generation.bos < 0)
        return ls_fail(LS_ERR_BAD_ROW,
                       "the prompt is empty, and the model has no token to start a text with");
    return tokens->count ? LS_OK : ls_token_list_add(tokens, &model->generation.bos, 1);
}

static ls_status start_sequence(const request *asked, ls_text prompt, size_t index) {
    const ls_generation_config *config = &asked->model->generation;
    ls_sequence *sequence;
    LS_TRY(ls_sequences_add(&asked->generator->sequences, &sequence));
    ls_token_list *encoded = asked->has_source ? &sequence->source : &sequence->tokens;
    bool cut;
    ls_status status = encode_prompt(asked, prompt, encoded, &cut);
    if (status != LS_OK)
        return ls_fail(status, "prompts[%zu]: %s", index, ls_last_error());
    asked->context->samples.truncated += cut;
    if (asked->has_source)
        LS_TRY(ls_token_list_add(&sequence->tokens, &config->decoder_start, 1));
    sequence->index = index;
    sequence->first_new = sequence->tokens.count;
    /* With the seed alone, all prompts of one length would get the same run of luck. */
    sequence->key = ls_random_key_for(asked->options.seed, LS_RANDOM_GENERATE,
                                      XXH3_64bits(encoded->ids, encoded->count * sizeof *encoded->ids));
    ls_growing_text_restart(&sequence->text, !asked->has_source && prompt.size > 0);
    return LS_OK;
}

/* A step */

static void choose_task(void *argument, size_t index, size_t thread) {
    const request *asked = argument;
    const ls_generator *generator = asked->generator;
    ls_sequence *sequence = &generator->sequences.list[index];
    if (!ls_sequence_is_read(sequence))
        return;
    size_t position = sequence->tokens.count;
    sequence->choice =
        ls_choose_token(asked->kernels, &asked->rule, generator->logits + index * asked->vocabulary,
                        asked->vocabulary, ls_random_bits(sequence->key, position, 0),
                        generator->scratch + thread * ls_choice_scratch(&asked->rule, asked->vocabulary));
    if (position == 1 && asked->model->generation.forced_bos >= 0 && sequence->choice != LS_NO_CHOICE)
        sequence->choice = asked->model->generation.forced_bos;
}

static bool ends_text(const request *asked, int32_t id) {
    return !asked->options.ignore_end_of_text && ls_is_end_token(&asked->model->generation, id);
}

static ls_ending ending_of(const request *asked, const ls_sequence *sequence) {
    if (sequence->text.stopped)
        return LS_ENDING_STOP_STRING;
    if (ends_text(asked, sequence->choice))
        return LS_ENDING_END_OF_TEXT;
    if (sequence->tokens.count - sequence->first_new == (size_t)asked->options.max_new_tokens)
        return LS_ENDING_LENGTH;
    return sequence->tokens.count > asked->positions ? LS_ENDING_MODEL_LIMIT : LS_ENDING_NONE;
}

static ls_status tell_caller(request *asked, const ls_continuation *continuation) {
    (void)ls_float_env_leave(&asked->callers, LS_OK);
    ls_status status = asked->callback(asked->user, continuation);
    asked->callers = ls_float_env_enter();
    return status == LS_OK ? LS_OK : ls_fail(status, "the callback ended generation");
}

static ls_status add_choice(request *asked, ls_sequence *sequence, const float *logits) {
    if (sequence->choice == LS_NO_CHOICE)
        return ls_fail_not_finite(asked->plan);
    ls_growing_text *text = &sequence->text;
    size_t told = text->settled;
    LS_TRY(ls_token_list_add(&sequence->tokens, &sequence->choice, 1));
    if (!ends_text(asked, sequence->choice))
        LS_TRY(ls_growing_text_add(text, asked->model->tokenizer, sequence->choice, asked->stops));
    sequence->ended = ending_of(asked, sequence) != LS_ENDING_NONE;
    if (sequence->ended)
        LS_TRY(ls_growing_text_finish(text, asked->stops));
    const char *bytes = text->text.data ? text->text.data : "";
    ls_continuation continuation = {
        .index = sequence->index,
        .text = {bytes, text->settled},
        .piece = {bytes + told, text->settled - told},
        .ids = sequence->tokens.ids + sequence->first_new,
        .id_count = sequence->tokens.count - sequence->first_new,
        .prompt_tokens = asked->has_source ? sequence->source.count : sequence->first_new,
        .logits = logits,
        .logit_count = asked->vocabulary,
        .ending = ending_of(asked, sequence),
    };
    return tell_caller(asked, &continuation);
}

static ls_status step(request *asked) {
    ls_generator *generator = asked->generator;
    ls_sequences *sequences = &generator->sequences;
    ls_frame *frame = &asked->context->frame;
    size_t count;
    LS_TRY(ls_sequences_run(sequences, frame, asked->plan, &count));
    LS_TRY(LS_RESERVE(generator->logits, generator->logit_capacity, count * asked->vocabulary));
    LS_TRY(ls_frame_output(frame, 0, generator->logits));
    ls_pool_run(frame->device->pool, count, choose_task, asked);
    for (size_t i = 0; i < count; i++)
        if (ls_sequence_is_read(&sequences->list[i]))
            LS_TRY(add_choice(asked, &sequences->list[i], generator->logits + i * asked->vocabulary));
    ls_sequences_drop_ended(sequences);
    return LS_OK;
}

static ls_status generate(request *asked, const ls_text *prompts, size_t count) {
    LS_TRY(ls_frame_check_cancelled(&asked->context->frame));
    LS_TRY(prepare(asked));
    const ls_sequences *sequences = &asked->generator->sequences;
    for (size_t next = 0; next < count || sequences->count > 0;) {
        for (; next < count && (sequences->count == 0 || ls_sequences_have_room(sequences)); next++)
            LS_TRY(start_sequence(asked, prompts[next], next));
        LS_TRY(step(asked));
    }
    return LS_OK;
}

ls_status ls_generate(ls_context *context, const ls_text *prompts, size_t count,
                      const ls_generate_options *options, ls_continuation_listener *callback, void *user) {
    LS_REQUIRE(context && ((prompts && callback) || !count));
    request asked = {.callback = callback, .user = user, .callers = ls_float_env_enter()};
    ls_status status = read_request(&asked, context, options);
    if (status == LS_OK)
        status = generate(&asked, prompts, count);
    return ls_context_leave(context, &asked.callers, status);
}

ls_status ls_check_prompt(ls_context *context, ls_text prompt, const ls_generate_options *options) {
    LS_REQUIRE(context);
    request asked = {0};
    LS_TRY(read_request(&asked, context, options));
    ls_token_list tokens = {0};
    bool cut;
    ls_status status = encode_prompt(&asked, prompt, &tokens, &cut);
    ls_free(tokens.ids);
    return status;
}
