/* Choosing the chunks, and whether to recompute, so that a step fits its memory. */
#include "device/cpu/instruments.h"
#include "graph/ops/language.h"
#include "graph/ops/weight_sum.h"
#include "kernels/product.h"
#include "tasks/image.h"
#include "train/trainer.h"

#define MIB ((size_t)1 << 20)

/* Allowances for the code, the tokenizer and part-used huge pages, and for each thread's stack and scratch.
 */
#define PROCESS_BYTES (32 * MIB)
#define THREAD_BYTES (4 * MIB)
#define GPU_ACTIVATION_BUDGET (8192 * MIB)
#define RANK_BYTES (48 * MIB) /* for MPI, and for the sums that are arriving */

ls_status ls_compile_step(ls_trainer *trainer, ls_plan *plan, bool recompute) {
    ls_subject *subject = &trainer->subject;
    ls_plan_options options = {.outputs = {ls_sum_total(&subject->graph, subject->losses)},
                               .output_count = 1,
                               .losses = subject->losses,
                               .fuse = !trainer->layout.no_fuse,
                               .recompute = recompute,
                               .lean = trainer->tuning.task.lean};
    return ls_compile(plan, &subject->graph, &options);
}

/* The largest batch that the sampler could give. Each of a sample's texts counts as one here. */
typedef struct extent {
    size_t samples, longest;
    bool images, lone; /* an image is one token; a batch may end in a group of one, which joins another */
} extent;

static const ls_image_source *images_of(const ls_samples *samples) {
    return samples->maker ? samples->maker->user : NULL;
}

/* A chunk's images are made beside the arena, and then copied into it. */
static size_t pixel_bytes(const ls_samples *samples, size_t count) {
    const ls_image_source *images = images_of(samples);
    return images ? count * images->preprocessor.height * images->preprocessor.width * LS_IMAGE_CHANNELS *
                        sizeof(float)
                  : 0;
}

static size_t longest_of(const ls_samples *samples) {
    size_t longest = 1;
    for (size_t i = 0; i < samples->count; i++) {
        longest = LS_MAX(longest, samples->offsets[i + 1] - samples->offsets[i]);
        if (samples->sources.count)
            longest = LS_MAX(longest, samples->source_offsets[i + 1] - samples->source_offsets[i]);
    }
    return longest;
}

static size_t chunk_tokens(extent batch, ls_chunk_limits limits) {
    return LS_MIN(LS_MIN(batch.samples, limits.samples) * batch.longest,
                  LS_MAX(limits.tokens, limits.unit * batch.longest));
}

/* Every sample has a token, so a limit on those bounds the samples too. */
static size_t chunk_samples(extent batch, ls_chunk_limits limits) {
    size_t most = LS_MIN(chunk_tokens(batch, limits), LS_MAX(limits.samples, limits.unit));
    return LS_MIN(batch.samples, most + (batch.images ? batch.lone : 1));
}

/* In a plan with no rows of tokens, each sample counts as one. */
size_t ls_packing_bytes(const ls_plan *plan, size_t tokens) {
    size_t of_tokens = 0, summed = 0;
    for (size_t v = 1; v < plan->graph.node_count; v++) {
        const ls_node *node = &plan->graph.nodes[v];
        if (node->type.rows >= LS_ROWS_TOKEN)
            of_tokens = LS_MAX(of_tokens, node->type.width);
        if (ls_is_weight_sum(node))
            summed = LS_MAX(summed, node->in_type[1].width);
    }
    return tokens * (of_tokens ? of_tokens : summed) * sizeof(float);
}

/* Rows of a sparse table's sums and gradient are counted for the batch, and all of its optimizer state. */
static size_t weight_bytes(const ls_trainer *trainer, size_t index, size_t batch_tokens, bool chunked) {
    const ls_weight *weight = &trainer->weights.list[index];
    ls_range own = trainer->gradients.shards.rows[index];
    size_t height = ls_parameter_height(weight->parameter), width = weight->parameter->width;
    if (ls_device_is_gpu(trainer->frame.device)) { /* whose memory is taken whether or not it is touched */
        own = (ls_range){0, height};
        batch_tokens = height;
        chunked = true;
    }
    size_t summed = (weight->sparse ? LS_MIN(height, batch_tokens) : height) * width, floats = 0;
    floats += weight->views[LS_VIEW_VALUE].buffer ? height * width : 0;
    floats += weight->views[LS_VIEW_PACKED].buffer ? ls_packed_size(height, width) : 0;
    floats += weight->views[LS_VIEW_PACKED_TRANSPOSED].buffer ? ls_packed_size(width, height) : 0;
    for (size_t state = 0; state < LS_MAX_STATES; state++)
        floats += trainer->updater.states[index][state].buffer ? (own.end - own.begin) * width : 0;
    if (weight->contributors)
        floats += summed * (weight->direct && !chunked ? 1 : 3);
    return floats * sizeof(float);
}

static size_t samples_bytes(const ls_samples *samples) {
    return (samples->tokens.capacity + samples->segments.capacity + samples->tags.capacity +
            samples->features.capacity + samples->targets.capacity + samples->sources.capacity) *
               sizeof(int32_t) +
           samples->offset_capacity * 6 * sizeof(size_t);
}

static size_t evaluation_bytes(const ls_trainer *trainer) {
    const ls_samples *eval = &trainer->tuning.eval;
    if (eval->count == 0)
        return 0;
    ls_chunk_limits limits = ls_inference_limits(&trainer->layout);
    if (eval->maker)
        limits = ls_image_limits(limits, &images_of(eval)->preprocessor);
    extent all = {.samples = eval->count, .longest = longest_of(eval)};
    size_t tokens = chunk_tokens(all, limits);
    const ls_plan *plan = &trainer->tuning.eval_plan;
    return ls_frame_bytes(plan, LS_MIN(tokens, all.samples), tokens) + pixel_bytes(eval, tokens) +
           ls_language_scratch_bytes(&plan->graph, tokens, 0);
}

/* Tuning embeddings holds a batch's, with their gradient and the loss's scratch, and all of a validation's.
 */
static size_t embedding_bytes(const ls_trainer *trainer, extent batch) {
    const ls_task *task = &trainer->tuning.task;
    if (task->kind != &ls_task_embed)
        return 0;
    size_t width = trainer->subject.graph.nodes[task->outputs[0]].type.width;
    return (batch.samples * (5 * width + LS_BLOCK) + trainer->tuning.eval.count * 3 * width) * sizeof(float);
}

/* Any thread may be decoding the largest image. */
static size_t thread_bytes(const ls_samples *samples) {
    return THREAD_BYTES + (images_of(samples) ? images_of(samples)->thread_bytes : 0);
}

/* All but activations, with the buffer through which the largest parameter is saved. */
static size_t steady_bytes(const ls_trainer *trainer, extent batch, bool chunked) {
    size_t batch_tokens = batch.samples * batch.longest, largest = 0;
    size_t bytes =
        PROCESS_BYTES +
        (trainer->layout.tune ? LS_REHEARSAL_BYTES + (size_t)trainer->layout.threads * THREAD_BYTES : 0) +
        (trainer->layout.ranks ? RANK_BYTES : 0) +
        (size_t)trainer->layout.threads * thread_bytes(&trainer->subject.samples) +
        trainer->monitor.best_bytes + samples_bytes(&trainer->subject.samples) +
        samples_bytes(&trainer->tuning.eval) + samples_bytes(&trainer->batch) +
        (size_t)trainer->course.total_steps * sizeof(ls_step_record);
    for (size_t i = 0; i < trainer->weights.count; i++) {
        bytes += weight_bytes(trainer, i, batch_tokens, chunked || trainer->layout.ranks);
        largest = LS_MAX(largest, ls_parameter_size(trainer->weights.list[i].parameter) * sizeof(float));
    }
    /* A convolution makes its filters' gradient in a workspace, which is allocated anew as it grows. */
    size_t workspace = batch.images ? 3 * largest : 0;
    return bytes + largest + workspace + embedding_bytes(trainer, batch);
}

/* A bound on the process's peak. */
static size_t peak_bytes(const ls_trainer *trainer, const ls_plan *plan, extent batch,
                         ls_chunk_limits limits) {
    size_t tokens = chunk_tokens(batch, limits);
    size_t step = ls_frame_bytes(plan, chunk_samples(batch, limits), tokens) +
                  ls_packing_bytes(plan, tokens) +
                  ls_language_scratch_bytes(&plan->graph, tokens, limits.unit * batch.longest);
    size_t evaluation = evaluation_bytes(trainer);
    return steady_bytes(trainer, batch, tokens < batch.samples * batch.longest) +
           pixel_bytes(&trainer->subject.samples, chunk_samples(batch, limits)) + LS_MAX(step, evaluation);
}

/* On a GPU the weights are in place by now. Half of what they leave is kept for scratch and validation. */
size_t ls_activation_budget(const ls_trainer *trainer) {
    ls_device *device = trainer->frame.device;
    return ls_device_is_gpu(device) ? LS_MIN(device->memory_left(device) / 2, GPU_ACTIVATION_BUDGET)
                                    : LS_ACTIVATION_BUDGET;
}

/* An image counts as one token, and so does a sample's only row of features. */
static size_t bytes_per_token(const ls_trainer *trainer, const ls_plan *plan) {
    size_t words = plan->region_width[LS_ROWS_TOKEN] + plan->region_width[LS_ROWS_SOURCE];
    if (trainer->subject.samples.maker || words == 0)
        words = ls_ceil_div(ls_frame_bytes(plan, LS_LANES, LS_LANES), LS_LANES * sizeof(float));
    return words * sizeof(float);
}

static ls_chunk_limits usual_limits(const ls_trainer *trainer, const ls_plan *plan) {
    size_t each = ls_samples_texts_each(&trainer->subject.samples);
    ls_chunk_limits limits = {.unit = (size_t)trainer->course.recipe.group_size * each,
                              .samples = SIZE_MAX - 1,
                              .tokens = SIZE_MAX};
    if (trainer->layout.micro_batch)
        limits.samples = (size_t)trainer->layout.micro_batch * each;
    else
        limits.tokens = ls_activation_budget(trainer) / bytes_per_token(trainer, plan);
    return limits;
}

/* Takes the largest chunks of `plan` that fit, if any do, and lowers *least to the smallest peak seen. Chunks
 * are limited by their tokens, so that short texts need not pay for the longest. */
static bool try_plan(ls_trainer *trainer, const ls_plan *plan, extent batch, size_t *least) {
    ls_chunk_limits limits = usual_limits(trainer, plan);
    for (;;) {
        size_t bytes = peak_bytes(trainer, plan, batch, limits), tokens = chunk_tokens(batch, limits);
        *least = LS_MIN(*least, bytes);
        if (!trainer->layout.max_memory || bytes <= trainer->layout.max_memory) {
            trainer->gradients.plan = plan;
            trainer->gradients.limits = limits;
            return true;
        }
        if (trainer->layout.micro_batch || tokens <= limits.unit * batch.longest)
            return false;
        limits.tokens = tokens - ls_ceil_div(tokens, 32);
    }
}

/* Chunks cost less time than recomputing does, so they are tried first. */
static ls_status choose(ls_trainer *trainer, extent batch) {
    size_t least = SIZE_MAX;
    if (try_plan(trainer, &trainer->plan, batch, &least))
        return LS_OK;
    if (!trainer->layout.recompute) {
        trainer->layout.recompute = true;
        LS_TRY(ls_compile_step(trainer, &trainer->frugal_plan, true));
        if (try_plan(trainer, &trainer->frugal_plan, batch, &least))
            return LS_OK;
    }
    return ls_fail(
        LS_ERR_ARGUMENT,
        "the memory limit is %zu MiB, but this run needs %zu MiB even with recomputation; to need less, %s, "
        "%s or freeze layers",
        (size_t)(trainer->layout.max_memory / MIB), ls_ceil_div(least, MIB),
        trainer->layout.micro_batch ? "leave out the micro-batch" : "lower the group size",
        trainer->subject.samples.maker ? "use fewer threads, lower the image size"
                                       : "shorten the maximum length");
}

ls_status ls_budget_memory(ls_trainer *trainer) {
    const ls_recipe *recipe = &trainer->course.recipe;
    int32_t micro_batch = trainer->layout.micro_batch;
    if (micro_batch % recipe->group_size != 0 && micro_batch < recipe->batch_size)
        return ls_fail(LS_ERR_ARGUMENT,
                       "the micro-batch is %d, but it must be a multiple of the group size, %d, for the "
                       "result to stay the same; try %d",
                       micro_batch, recipe->group_size,
                       LS_MAX(micro_batch / recipe->group_size, 1) * recipe->group_size);
    const ls_samples *samples = &trainer->subject.samples;
    size_t size = LS_MIN((size_t)recipe->batch_size, trainer->sampler.epoch_size),
           group = (size_t)recipe->group_size;
    extent batch = {.samples = size * ls_samples_texts_each(samples),
                    .longest = longest_of(samples),
                    .images = images_of(samples) != NULL,
                    .lone = size % group == 1 || trainer->sampler.epoch_size % size % group == 1};
    trainer->batch.join_lone_sample = ls_graph_couples_samples(&trainer->plan.graph);

    /* Only what is used becomes resident. */
    size_t all = LS_MAX(samples->offsets[samples->count], samples->sources.count);
    LS_TRY(ls_samples_match(&trainer->batch, samples, batch.samples,
                            LS_MIN(batch.samples * batch.longest, all)));
    if (trainer->pipeline) {
        trainer->gradients.limits = usual_limits(trainer, &trainer->plan);
        size_t threads = (size_t)LS_MAX(trainer->layout.threads, trainer->layout.stages) * THREAD_BYTES;
        return ls_stage_steps(trainer, batch.samples, batch.longest,
                              steady_bytes(trainer, batch, true) + evaluation_bytes(trainer) + threads +
                                  pixel_bytes(samples, batch.samples));
    }
    LS_TRY(choose(trainer, batch));

    ls_chunk_limits limits = trainer->gradients.limits;
    size_t tokens = chunk_tokens(batch, limits);
    if (trainer->layout.max_memory && !micro_batch && tokens < batch.samples * batch.longest)
        trainer->layout.micro_batch = (int32_t)(tokens / batch.longest / limits.unit) * recipe->group_size;

    return ls_frame_reserve(&trainer->frame, trainer->gradients.plan, chunk_samples(batch, limits),
                            LS_MIN(tokens, all));
}
