#include "support/whole_pass.h"

static void read_rows(const json_t *recorded, const char *key, const size_t *offsets, int32_t *values) {
    for (size_t s = 0; s < json_array_size(json_object_get(recorded, "ids")); s++) {
        const json_t *row = json_array_get(json_object_get(recorded, key), s);
        assert_int_equal(json_array_size(row), offsets[s + 1] - offsets[s]);
        for (size_t t = 0; t < json_array_size(row); t++)
            *values++ = (int32_t)json_integer_value(json_array_get(row, t));
    }
}

static void read_features(const json_t *rows, id_batch *batch) {
    size_t width = batch->feature_width = json_array_size(json_array_get(rows, 0));
    batch->features = width ? guarded(batch->samples * width * sizeof(float)) : NULL;
    for (size_t i = 0; i < batch->samples * width; i++)
        batch->features[i] =
            (float)json_number_value(json_array_get(json_array_get(rows, i / width), i % width));
}

id_batch id_batch_of(const json_t *recorded) {
    const json_t *ids = json_object_get(recorded, "ids");
    id_batch batch = {.samples = json_array_size(ids)};
    assert_in_range(batch.samples, 1, WHOLE_MAX_SAMPLES);
    for (size_t s = 0; s < batch.samples; s++) {
        batch.offsets[s + 1] = batch.offsets[s] + json_array_size(json_array_get(ids, s));
        batch.source_offsets[s + 1] =
            batch.source_offsets[s] +
            json_array_size(json_array_get(json_object_get(recorded, "sources"), s));
        batch.labels[s] = (int32_t)json_integer_value(json_array_get(json_object_get(recorded, "labels"), s));
        batch.targets[s] = (float)batch.labels[s];
    }
    assert_in_range(batch.offsets[batch.samples], 1, WHOLE_MAX_TOKENS);
    read_rows(recorded, "ids", batch.offsets, batch.ids);
    read_rows(recorded, "segments", batch.offsets, batch.segments);
    read_rows(recorded, "tags", batch.offsets, batch.tags);
    assert_in_range(batch.source_offsets[batch.samples], 0, WHOLE_MAX_TOKENS);
    read_rows(recorded, "sources", batch.source_offsets, batch.source_ids);
    read_features(json_object_get(recorded, "features"), &batch);
    return batch;
}

/* The samples from `first`, at most `count` of them. */
static ls_batch chunk_of(const id_batch *batch, size_t first, size_t count) {
    return (ls_batch){.samples = LS_MIN(count, batch->samples - first),
                      .offsets = batch->offsets + first,
                      .ids = batch->ids,
                      .labels = batch->labels + first,
                      .targets = batch->targets + first,
                      .features = batch->features ? batch->features + first * batch->feature_width : NULL,
                      .segments = batch->segments,
                      .tags = batch->tags,
                      .source_offsets = batch->source_offsets[1] ? batch->source_offsets + first : NULL,
                      .source_ids = batch->source_ids};
}

static ls_status read_stored(const void *model, size_t parameter, float *values) {
    return ls_stored_read(&((const ls_model *)model)->stored[parameter], values);
}

whole_job whole_job_of(const ls_model *model, const id_batch *batch) {
    return (whole_job){
        model->folder, &model->graph, model->head, {.read = read_stored, .user = model}, batch};
}

/* The rows of logits that come before a sample's. */
static size_t rows_before(const whole_job *job, size_t sample) {
    return job->graph->nodes[job->head.logits].type.rows == LS_ROWS_TOKEN ? job->batch->offsets[sample]
                                                                          : sample;
}

static size_t label_count(const whole_job *job) {
    return job->graph->nodes[job->head.logits].type.width;
}

size_t whole_logit_count(const whole_job *job) {
    return rows_before(job, job->batch->samples) * label_count(job);
}

static ls_device *open_device(ls_layout layout) {
    ls_device *device;
    assert_ok(ls_cpu_device_create(&device, ls_kernels_available(0), (size_t)LS_MAX(layout.threads, 1)));
    return device;
}

static size_t chunk_size(ls_layout layout) {
    return layout.micro_batch ? (size_t)layout.micro_batch : WHOLE_MAX_SAMPLES;
}

static float *infer(const whole_job *job, const ls_weights *weights, ls_layout layout) {
    ls_plan plan;
    ls_frame frame = {.device = open_device(layout), .weights = weights};
    float *logits = ls_alloc(whole_logit_count(job), sizeof *logits);
    assert_ok(ls_compile(
        &plan, job->graph,
        &(ls_plan_options){.outputs = {job->head.logits}, .output_count = 1, .fuse = !layout.no_fuse}));
    for (size_t first = 0; first < job->batch->samples; first += chunk_size(layout)) {
        ls_batch chunk = chunk_of(job->batch, first, chunk_size(layout));
        assert_ok(ls_frame_forward(&frame, &plan, &chunk, (ls_pass){0}));
        assert_ok(ls_frame_output(&frame, 0, logits + rows_before(job, first) * label_count(job)));
    }
    ls_device_free(frame.device);
    ls_frame_release(&frame);
    ls_plan_release(&plan);
    return logits;
}

float *infer_logits(const whole_job *job, const ls_layout *layouts, size_t count) {
    ls_weights weights;
    ls_device *device = open_device(layouts[0]);
    assert_ok(ls_weights_load(&weights, device, job->graph, job->weights));
    ls_device_free(device);
    float *logits = infer(job, &weights, layouts[0]);
    for (size_t i = 1; i < count; i++) {
        float *other = infer(job, &weights, layouts[i]);
        assert_same_bits(other, logits, whole_logit_count(job), "%s: logits under layout %zu\n", job->name,
                         i);
        ls_free(other);
    }
    ls_weights_release(&weights);
    return logits;
}

/* In a sparse table's sums, the ids have rows in the order in which they first appear. */
static int32_t *make_slots(const id_batch *batch, size_t rows) {
    int32_t *slots = ls_alloc(rows, sizeof *slots), used = 0;
    for (size_t row = 0; row < rows; row++)
        slots[row] = LS_SLOT_UNUSED;
    for (size_t t = 0; t < batch->offsets[batch->samples]; t++)
        if (slots[batch->ids[t]] < 0)
            slots[batch->ids[t]] = used++;
    return slots;
}

static void upload_slots(const ls_frame *frame, const id_batch *batch) {
    for (size_t i = 0; i < frame->weights->count; i++) {
        const ls_weight *weight = &frame->weights->list[i];
        if (!weight->sparse)
            continue;
        size_t rows = ls_parameter_height(weight->parameter);
        int32_t *slots = make_slots(batch, rows);
        assert_ok(
            frame->device->upload(frame->device, weight->views[LS_VIEW_SLOTS], slots, rows * sizeof *slots));
        ls_free(slots);
    }
}

static float *download_gradient(ls_device *device, const ls_weight *weight, const id_batch *batch,
                                ls_grid grid) {
    size_t rows = ls_parameter_height(weight->parameter), width = weight->parameter->width;
    int32_t *slots = weight->sparse ? make_slots(batch, rows) : NULL;
    float *gradient = ls_alloc(rows * width, sizeof *gradient);
    int64_t *sums = ls_alloc(width, sizeof *sums);
    for (size_t row = 0; row < rows; row++) {
        if (slots && slots[row] < 0)
            continue;
        size_t bytes = width * sizeof *sums, place = slots ? (size_t)slots[row] : row;
        assert_ok(
            device->download(device, sums, ls_operand_at(weight->views[LS_VIEW_SUMS], place * bytes), bytes));
        for (size_t i = 0; i < width; i++)
            gradient[row * width + i] = (float)((double)sums[i] * grid.unit);
    }
    ls_free(sums);
    ls_free(slots);
    return gradient;
}

/* Returns the mean loss. */
static float accumulate(ls_frame *frame, const ls_plan *plan, const whole_job *job, ls_layout layout,
                        ls_grid grid) {
    size_t targets = rows_before(job, job->batch->samples);
    ls_pass pass = {.group_size = WHOLE_GROUP_SIZE,
                    .dropout_key = {{5, 6}},
                    .loss_scale = 1 / (float)targets,
                    .grid = grid};
    ls_total loss = {0}, part;
    upload_slots(frame, job->batch);
    for (; pass.first_sample < job->batch->samples; pass.first_sample += chunk_size(layout)) {
        ls_batch chunk = chunk_of(job->batch, pass.first_sample, chunk_size(layout));
        assert_ok(ls_frame_forward(frame, plan, &chunk, pass));
        assert_ok(ls_frame_backward(frame, false));
        assert_ok(ls_frame_output(frame, 0, &part));
        ls_total_merge(&loss, &part);
    }
    return (float)(ls_total_value(&loss) / (double)targets);
}

/* Returns the grid that the contributions call for. The gradients are right if it is `exponent`. */
static int attempt(whole_gradients *result, const ls_plan *plan, const whole_job *job, ls_layout layout,
                   int exponent) {
    ls_weights weights;
    ls_frame frame = {.device = open_device(layout), .weights = &weights};
    assert_ok(ls_weights_load(&weights, frame.device, &plan->graph, job->weights));
    *result = (whole_gradients){accumulate(&frame, plan, job, layout, ls_grid_of(exponent)),
                                ls_alloc(weights.count, sizeof *result->of), weights.count};
    int needed = LS_FINEST_GRID;
    for (size_t i = 0; i < weights.count; i++) {
        const ls_weight *weight = &weights.list[i];
        if (!weight->contributors)
            continue;
        uint32_t largest;
        assert_ok(
            frame.device->download(frame.device, &largest, weight->views[LS_VIEW_LARGEST], sizeof largest));
        assert_true(largest < LS_INFINITY_BITS);
        needed = LS_MAX(needed, ls_grid_exponent_for(largest, weight->contributors * WHOLE_MAX_SAMPLES));
        result->of[i] = download_gradient(frame.device, weight, job->batch, ls_grid_of(exponent));
    }
    ls_device_free(frame.device);
    ls_frame_release(&frame);
    ls_weights_release(&weights);
    return needed;
}

whole_gradients whole_gradients_compute(const whole_job *job, ls_layout layout) {
    ls_plan plan;
    ls_plan_options options = {.outputs = {job->head.total_loss},
                               .output_count = 1,
                               .losses = job->head.losses,
                               .fuse = !layout.no_fuse,
                               .recompute = layout.recompute};
    assert_ok(ls_compile(&plan, job->graph, &options));
    whole_gradients result;
    int needed = attempt(&result, &plan, job, layout, LS_FINEST_GRID);
    if (needed != LS_FINEST_GRID) {
        whole_gradients_release(&result);
        attempt(&result, &plan, job, layout, needed);
    }
    ls_plan_release(&plan);
    return result;
}

void whole_gradients_release(whole_gradients *gradients) {
    for (size_t i = 0; i < gradients->count; i++)
        ls_free(gradients->of[i]);
    ls_free(gradients->of);
}
