#include "support/two_devices.h"

#include "device/cuda/state.h"
#include "graph/ops.h"
#include "graph/ops/round.h"
#include "optim/gradients.h"
#include "runtime/cache.h"
#include "support/numbers.h"

enum {
    MAX_SAMPLES = 8
};

/* The CPU writes it, and the CUDA device must then read the same. */
typedef struct record {
    ls_observer observer;
    bool checking;
    bool of_floats; /* any NaN then stands for any other, since a GPU keeps no payload */
    char *bytes;
    size_t size, capacity, read;
} record;

static const char *compared[256];

bool was_compared(const char *name) {
    for (size_t i = 0; compared[i]; i++)
        if (strcmp(compared[i], name) == 0)
            return true;
    return false;
}

static void note_compared(const ls_op *op) {
    size_t i = 0;
    while (compared[i] && compared[i] != op->name)
        i++;
    compared[i] = op->name;
}

static size_t processors;

void plan_for_processors(size_t count) {
    processors = count;
}

static ls_device *device_for(const record *r) {
    ls_device *device;
    assert_ok(r->checking ? ls_cuda_device_create(&device, 0, 1)
                          : ls_cpu_device_create(&device, ls_kernels_available(0), 1));
    if (r->checking && processors)
        ((ls_cuda_device *)device)->processors = processors;
    return device;
}

static void witness(record *r, ls_device *device, ls_operand place, size_t bytes, const char *what) {
    assert_ok(LS_RESERVE(r->bytes, r->capacity, r->size + bytes + 1));
    char *got = r->bytes + r->size;
    assert_ok(device->download(device, got, place, bytes));
    if (!r->checking) {
        r->size += bytes;
        return;
    }
    assert_true(r->read + bytes <= r->size);
    for (size_t at = 0; at < bytes; at += sizeof(float)) {
        float values[2] = {0, 0};
        memcpy(&values[0], got + at, LS_MIN(bytes - at, sizeof(float)));
        memcpy(&values[1], r->bytes + r->read + at, LS_MIN(bytes - at, sizeof(float)));
        bool both_nan = r->of_floats && isnan(values[0]) && isnan(values[1]);
        if (!both_nan && ls_float_bits(values[0]) != ls_float_bits(values[1]))
            fail_msg("%s: word %zu of %zu is %a, and %a on the CPU", what, at / sizeof(float),
                     bytes / sizeof(float), values[0], values[1]);
    }
    r->read += bytes;
}

static ls_status look(ls_observer *observer, const ls_frame *frame, size_t done) {
    const ls_plan *plan = frame->plan;
    record *r = (record *)observer;
    for (size_t s = 0; done > 0 && s < plan->launches[done - 1].count; s++) {
        ls_value value = plan->launches[done - 1].stages[s];
        const ls_node *node = &plan->graph.nodes[value];
        size_t bytes =
            ls_row_count(&frame->pass, node->type) * node->type.width * ls_element_bytes(node->type);
        note_compared(node->op);
        r->of_floats = node->type.dtype == LS_F32;
        if (ls_frame_place(frame, value).buffer && bytes > 0)
            witness(r, frame->device, ls_frame_place(frame, value), bytes, node->op->name);
    }
    r->of_floats = false;
    return LS_OK;
}

static void keep(ls_observer *observer) {
    (void)observer;
}

static ls_status make_up_values(const void *graph, size_t index, float *values) {
    const ls_parameter *parameter = &((const ls_graph *)graph)->parameters[index];
    for (size_t i = 0; i < ls_parameter_size(parameter); i++) {
        float uniform = (float)(ls_random_bits((ls_random_key){{index, 1}}, i, 0) >> 40) * 0x1p-24F;
        values[i] = parameter->role == LS_ROLE_RUNNING_VARIANCE ? uniform : uniform - 0.5F;
    }
    return LS_OK;
}

static ls_frame open_frame(record *r, const ls_plan *plan, ls_weights *weights) {
    r->observer = (ls_observer){look, keep};
    ls_frame frame = {.device = device_for(r), .weights = weights, .observer = &r->observer};
    assert_ok(ls_weights_load(weights, frame.device, &plan->graph,
                              (ls_weight_source){.read = make_up_values, .user = &plan->graph}));
    return frame;
}

static void close_frame(ls_frame *frame, ls_weights *weights) {
    ls_device *device = frame->device;
    ls_frame_release(frame);
    ls_weights_release(weights);
    ls_device_free(device);
}

/* Turns from recording to checking, and then returns false. */
static bool turn(record *r) {
    r->checking = !r->checking;
    if (!r->checking) {
        assert_true(r->size > 0 && r->read == r->size);
        ls_free(r->bytes);
    }
    return r->checking;
}

static void witness_weight(record *r, const ls_gradients *gradients, const ls_weight *weight) {
    const ls_parameter *parameter = weight->parameter;
    bool statistic = ls_role_is_statistic(parameter->role);
    size_t rows = weight->sparse ? gradients->used_slots : ls_parameter_height(parameter);
    if (statistic)
        note_compared(&ls_op_update_statistic);
    if (parameter->filter_height)
        note_compared(&ls_op_pack_filters);
    if (statistic || weight->contributors)
        witness(r, gradients->frame->device, weight->views[statistic ? LS_VIEW_VALUE : LS_VIEW_GRADIENT],
                rows * parameter->width * sizeof(float), parameter->names[0]);
}

void assert_same_training(const ls_plan *plan, const ls_samples *samples, size_t group_size) {
    record r = {0};
    do {
        ls_weights weights;
        ls_frame frame = open_frame(&r, plan, &weights);
        ls_gradients gradients = {.frame = &frame, .plan = plan, .limits = {group_size, SIZE_MAX, SIZE_MAX}};
        assert_ok(ls_gradients_prepare(&gradients));
        assert_ok(ls_gradients_compute(&gradients, samples, (ls_random_key){{5, 6}}));
        assert_ok(ls_weights_finish_update(&weights, frame.device));
        for (size_t p = 0; p < weights.count; p++)
            witness_weight(&r, &gradients, &weights.list[p]);
        witness(&r, frame.device, weights.largest, weights.count * sizeof(uint32_t),
                "the largest contributions");
        ls_gradients_release(&gradients);
        close_frame(&frame, &weights);
    } while (turn(&r));
}

/* `lists` and `uses` are kept from chunk to chunk. */
static void make_room(ls_cache *cache, ls_frame *frame, const ls_batch *chunk, ls_page_list lists[][2],
                      ls_cache_use *uses) {
    for (size_t s = 0; s < chunk->samples; s++) {
        uses[s].pages = &lists[s][0];
        uses[s].source_pages = &lists[s][1];
        uses[s].length += chunk->offsets[s + 1] - chunk->offsets[s];
        uses[s].source_length += chunk->source_offsets[s + 1] - chunk->source_offsets[s];
        assert_ok(ls_cache_extend(cache, &lists[s][0], uses[s].length));
        assert_ok(ls_cache_extend(cache, &lists[s][1], uses[s].source_length));
    }
    assert_ok(ls_cache_bind(cache, frame, uses, chunk->samples));
}

void assert_same_inference(const ls_plan *plan, const ls_batch *chunks, size_t count, size_t page_size) {
    record r = {0};
    do {
        ls_weights weights;
        ls_frame frame = open_frame(&r, plan, &weights);
        ls_cache cache = {.device = frame.device, .page_bytes = page_size * sizeof(float)};
        ls_page_list lists[MAX_SAMPLES][2] = {0};
        ls_cache_use uses[MAX_SAMPLES] = {0};
        for (size_t i = 0; i < count; i++) {
            if (page_size)
                make_room(&cache, &frame, &chunks[i], lists, uses);
            assert_ok(ls_frame_forward(&frame, plan, &chunks[i], (ls_pass){.group_size = 1}));
        }
        for (size_t s = 0; s < MAX_SAMPLES; s++) {
            ls_free(lists[s][0].numbers);
            ls_free(lists[s][1].numbers);
        }
        ls_cache_release(&cache);
        close_frame(&frame, &weights);
    } while (turn(&r));
}

void assert_same_launch(const ls_node *node, ls_pass pass, const test_operand *operands, size_t count) {
    record r = {0};
    note_compared(node->op);
    do {
        ls_device *device = device_for(&r);
        ls_heap heap = {0};
        ls_operand places[1 + LS_MAX_INPUTS] = {0};
        for (size_t i = 0; i < count; i++) {
            assert_ok(ls_heap_take(&heap, device, operands[i].bytes, false, &places[i]));
            if (operands[i].data)
                assert_ok(device->upload(device, places[i], operands[i].data, operands[i].bytes));
        }
        ls_stage stage = {.node = node, .out = places[0]};
        memcpy(stage.in, places + 1, sizeof stage.in);
        assert_ok(device->launch(device, &(ls_launch){.stages = &stage, .count = 1, .pass = &pass}));
        for (size_t i = 0; i < count; i++)
            witness(&r, device, places[i], operands[i].bytes, node->op->name);
        ls_heap_release(&heap);
        ls_device_free(device);
    } while (turn(&r));
}
