#include "device/cpu/cpu.h"

#include "core/clock.h"
#include "device/cpu/instruments.h"
#include "device/cpu/profile.h"
#include "device/cpu/tuner.h"

#include <sys/mman.h>

typedef struct cpu_device {
    ls_device base;
    ls_host host;
    ls_tuner *tuner;     /* or NULL; a stage borrows it */
    ls_profile *profile; /* or NULL */
    size_t stage;        /* of a pipeline, from 1; else 0 */
} cpu_device;

static void release_buffer(ls_buffer *handle) {
    ls_cpu_buffer *buffer = (ls_cpu_buffer *)handle;
    if (buffer->owned_bytes)
        ls_free_pages(buffer->data, buffer->owned_bytes);
    ls_free(buffer);
}

static ls_status adopt(ls_device *device, ls_buffer **out, const void *data, size_t bytes) {
    (void)device, (void)bytes;
    ls_cpu_buffer *buffer = ls_alloc(1, sizeof *buffer);
    *out = (ls_buffer *)buffer;
    if (!buffer)
        return ls_fail_nomem();
    *buffer = (ls_cpu_buffer){.base.release = release_buffer, .data = (char *)data};
    return LS_OK;
}

static ls_status fail_to_allocate(size_t bytes) {
    return ls_fail(LS_ERR_NOMEM, "out of memory: cannot allocate %zu MiB", ls_ceil_div(bytes, 1 << 20));
}

static ls_status allocate(ls_device *device, ls_buffer **out, size_t bytes, bool dense) {
    *out = NULL;
    bytes = LS_MAX(bytes, 1);
    void *data = ls_alloc_pages(bytes, dense);
    if (!data || adopt(device, out, data, bytes) != LS_OK) {
        ls_free_pages(data, bytes);
        return fail_to_allocate(bytes);
    }
    ((ls_cpu_buffer *)*out)->owned_bytes = bytes;
    return LS_OK;
}

/* Remapping moves no bytes, and leaves untouched pages untouched. */
static ls_status grow(ls_device *device, ls_buffer *handle, size_t bytes) {
    (void)device;
    ls_cpu_buffer *buffer = (ls_cpu_buffer *)handle;
    void *data = mremap(buffer->data, buffer->owned_bytes, bytes, MREMAP_MAYMOVE);
    if (data == MAP_FAILED)
        return fail_to_allocate(bytes);
    buffer->data = data;
    buffer->owned_bytes = bytes;
    return LS_OK;
}

static ls_status upload(ls_device *device, ls_operand to, const void *data, size_t bytes) {
    (void)device;
    memcpy(((ls_cpu_buffer *)to.buffer)->data + to.offset, data, bytes);
    return LS_OK;
}

static ls_status download(ls_device *device, void *data, ls_operand from, size_t bytes) {
    (void)device;
    memcpy(data, ((ls_cpu_buffer *)from.buffer)->data + from.offset, bytes);
    return LS_OK;
}

static ls_status clear(ls_device *device, ls_operand at, size_t bytes) {
    (void)device;
    memset(((ls_cpu_buffer *)at.buffer)->data + at.offset, 0, bytes);
    return LS_OK;
}

static void turn_to(ls_host *host, const ls_launch *launch) {
    host->pass = launch->pass;
    host->offsets = ls_cpu_address(launch->offsets);
}

ls_status ls_cpu_run(ls_host *host, const ls_launch *launch) {
    turn_to(host, launch);
    const ls_stage *stage = &launch->stages[0];
    if (!stage->node->op->run)
        return ls_cpu_run_fused(host, launch);
    ls_call call = {.host = host, .node = stage->node, .out = ls_cpu_address(stage->out)};
    for (size_t i = 0; i < LS_MAX_INPUTS; i++)
        call.in[i] = ls_cpu_address(stage->in[i]);
    return stage->node->op->run(&call);
}

static ls_status run_launch(ls_device *device, const ls_launch *launch) {
    cpu_device *cpu = (cpu_device *)device;
    if (cpu->tuner) {
        turn_to(&cpu->host, launch);
        cpu->host.blocking = ls_tuner_choose(cpu->tuner, &cpu->host, launch);
    }
    if (!cpu->profile)
        return ls_cpu_run(&cpu->host, launch);
    double started = ls_seconds(CLOCK_MONOTONIC);
    LS_TRY(ls_cpu_run(&cpu->host, launch));
    return ls_profile_add(cpu->profile, (ls_timed_launch){&cpu->host, launch, cpu->stage, started,
                                                          ls_seconds(CLOCK_MONOTONIC)});
}

static void rest(ls_device *device) {
    ls_pool_rest(((cpu_device *)device)->host.pool);
}

static void release_device(ls_device *device) {
    cpu_device *cpu = (cpu_device *)device;
    ls_pool_free(cpu->host.pool);
    ls_host_release(&cpu->host);
    if (!cpu->stage)
        ls_tuner_free(cpu->tuner);
    ls_free(device);
}

ls_status ls_cpu_device_create(ls_device **out, const ls_kernels *kernels, size_t threads) {
    *out = NULL;
    cpu_device *cpu = ls_alloc(1, sizeof *cpu);
    if (!cpu)
        return ls_fail_nomem();
    cpu->base = (ls_device){.kernels = kernels->name,
                            .threads = threads,
                            .allocate = allocate,
                            .grow = grow,
                            .adopt = adopt,
                            .upload = upload,
                            .download = download,
                            .clear = clear,
                            .launch = run_launch,
                            .rest = rest,
                            .release = release_device};
    cpu->host.kernels = kernels;
    ls_status status = ls_pool_create(&cpu->host.pool, threads);
    cpu->base.pool = cpu->host.pool;
    if (status != LS_OK)
        ls_free(cpu);
    else
        *out = &cpu->base;
    return status;
}

ls_status ls_cpu_match_scratch(ls_device *device, const ls_device *other) {
    return ls_host_enlarge(&((cpu_device *)device)->host, ((const cpu_device *)other)->host.workspace_size);
}

/* NULL for a GPU. */
static cpu_device *as_cpu(ls_device *device) {
    return ls_device_is_gpu(device) ? NULL : (cpu_device *)device;
}

ls_status ls_cpu_equip(ls_device *device, double tune_seconds, ls_profile *profile) {
    cpu_device *cpu = (cpu_device *)device;
    cpu->profile = profile;
    return tune_seconds > 0 ? ls_tuner_create(&cpu->tuner, cpu->host.kernels, tune_seconds) : LS_OK;
}

void ls_cpu_force_blocking(ls_device *device, ls_blocking blocking) {
    ((cpu_device *)device)->host.blocking = blocking;
}

void ls_device_lend_instruments(ls_device *home, ls_device *stage, size_t index) {
    cpu_device *from = as_cpu(home), *to = as_cpu(stage);
    if (!from || !to)
        return;
    to->tuner = from->tuner;
    to->profile = from->profile;
    to->stage = index + 1;
    to->host.blocking = from->host.blocking;
}

double ls_device_tuning_seconds(ls_device *device) {
    cpu_device *cpu = as_cpu(device);
    return cpu && cpu->tuner ? ls_tuner_seconds(cpu->tuner) : 0;
}

double ls_device_clock(ls_device *device) {
    return ls_seconds(CLOCK_MONOTONIC) - ls_device_tuning_seconds(device);
}
