/* The CUDA device's buffers, copies and graphs, and what it says when it cannot run. */
#include "device/cuda/gpus.h"
#include "device/cuda/product.h"
#include "device/cuda/state.h"
#include "graph/ops/reduce.h"
#include "support/cuda.h"
#include "support/test.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static ls_device *open_gpu(int number) {
    ls_device *device;
    assert_ok(ls_cuda_device_create(&device, number, 1));
    return device;
}

static uint8_t *pattern(size_t bytes, unsigned seed) {
    uint8_t *data = malloc(bytes);
    for (size_t i = 0; i < bytes; i++)
        data[i] = (uint8_t)((i + seed) * 2654435761U >> 13);
    return data;
}

static void assert_holds(ls_device *device, ls_operand place, const void *want, size_t bytes) {
    void *got = malloc(bytes);
    assert_ok(device->download(device, got, place, bytes));
    assert_int_equal(memcmp(got, want, bytes), 0);
    free(got);
}

static void copies_and_clearing_take_effect_in_order(void **state) {
    (void)state;
    enum {
        BYTES = 3 * LS_CUDA_STAGING_BYTES / 2 + 5
    };
    static const size_t pieces[][2] = {{0, BYTES},     {1, 1000}, {16, BYTES - 16}, {4, 77},
                                       {0, BYTES - 3}, {3, 1},    {32, BYTES - 64}, {8, 0}};
    ls_device *device = open_gpu(0);
    ls_buffer *buffer;
    assert_ok(device->allocate(device, &buffer, BYTES, true));
    uint8_t *want = calloc(BYTES, 1);
    assert_holds(device, (ls_operand){buffer, 0}, want, BYTES);
    for (unsigned i = 0; i < LS_COUNT(pieces); i++) { /* more than once around the staging ring */
        uint8_t *data = pattern(pieces[i][1] + 1, i);
        assert_ok(device->upload(device, (ls_operand){buffer, pieces[i][0]}, data, pieces[i][1]));
        memcpy(want + pieces[i][0], data, pieces[i][1]);
        free(data);
        assert_ok(device->clear(device, (ls_operand){buffer, 100 * i + i}, 50));
        memset(want + 100 * (size_t)i + i, 0, 50);
    }
    assert_holds(device, (ls_operand){buffer, 0}, want, BYTES);
    free(want);
    ls_buffer_free(buffer);
    ls_device_free(device);
}

static void a_buffer_grows_with_its_contents_and_outlives_its_device(void **state) {
    (void)state;
    ls_device *device = open_gpu(0), *other = open_gpu(0);
    uint8_t *data = pattern(1000, 1), want[5000] = {0};
    memcpy(want, data, 1000);
    ls_buffer *buffer;
    assert_ok(device->adopt(device, &buffer, data, 1000));
    assert_ok(device->grow(device, buffer, 1001));
    assert_ok(device->grow(device, buffer, sizeof want));
    assert_ok(device->upload(device, (ls_operand){buffer, 4000}, data, 1000));
    memcpy(want + 4000, data, 1000);
    ls_device_free(device);
    assert_holds(other, (ls_operand){buffer, 0}, want, sizeof want);
    ls_device_free(other);
    ls_buffer_free(buffer);
    free(data);
}

static void add_words(ls_device *device, ls_operand sums, ls_operand terms, size_t count) {
    ls_node node = {.op = &ls_op_add_sums, .type = {LS_ROWS_FIXED, LS_OPAQUE, 1, count}};
    ls_stage stage = {.node = &node, .in = {terms}, .out = sums};
    assert_ok(device->launch(device, &(ls_launch){.stages = &stage, .count = 1}));
}

/* Each round adds a word to ten sums. Some rounds move one launch, and some move all, too many to amend. */
static void repeated_launches_are_replayed_with_their_new_arguments(void **state) {
    (void)state;
    static const size_t rounds[][2] = {{0, 0}, {0, 0}, {0, 3}, {5, 0}, {5, 1}, {5, 1}, {0, 0}, {0, 2}};
    ls_device *device = open_gpu(0);
    int64_t want[32] = {0};
    ls_buffer *sums, *term;
    assert_ok(device->allocate(device, &sums, sizeof want, true));
    assert_ok(device->allocate(device, &term, sizeof *want, true));
    for (size_t round = 0; round < LS_COUNT(rounds); round++) {
        int64_t word = (int64_t)1 << 4 * round;
        assert_ok(device->upload(device, (ls_operand){term, 0}, &word, sizeof word));
        for (size_t i = 0; i < 10; i++) {
            size_t at = i + rounds[round][0] + (i == 4 ? rounds[round][1] : 0);
            add_words(device, (ls_operand){sums, at * sizeof word}, (ls_operand){term, 0}, 1);
            want[at] += word;
        }
    }
    assert_holds(device, (ls_operand){sums, 0}, want, sizeof want);
    assert_int_equal(((ls_cuda_device *)device)->replays, 5);
    ls_buffer_free(sums);
    ls_buffer_free(term);
    ls_device_free(device);
}

static void too_little_memory_is_reported_and_harms_nothing(void **state) {
    (void)state;
    if (on_real_gpu()) /* where a sanitizer would report the driver's refusal */
        skip();
    ls_device *device = open_gpu(0);
    ls_buffer *buffer;
    assert_fails(device->allocate(device, &buffer, (size_t)1 << 40, true), LS_ERR_NOMEM,
                 "is out of memory: 1048576 MiB more");
    assert_ok(device->adopt(device, &buffer, "kept", 4));
    assert_fails(device->grow(device, buffer, (size_t)1 << 40), LS_ERR_NOMEM, "GPU 0");
    assert_holds(device, (ls_operand){buffer, 0}, "kept", 4);
    ls_buffer_free(buffer);
    ls_device_free(device);
    setenv("LOCKSTEP_EMULATED_MIB", "1", 1);
    assert_fails(ls_cuda_device_create(&device, 0, 1), LS_ERR_NOMEM, "of its 1 MiB are free");
    unsetenv("LOCKSTEP_EMULATED_MIB");
}

static size_t scratch_bytes(const ls_cuda_device *device) {
    size_t bytes = 0;
    for (size_t i = 0; i < device->scratch.count; i++)
        bytes += device->scratch.blocks[i].bytes;
    return bytes;
}

/* As a language head does: its logits, its table, and then a product for each span. */
static void scratch_is_little_more_than_a_launch_needs_at_once(void **state) {
    (void)state;
    const size_t mib = 1 << 20;
    ls_device *device = open_gpu(0);
    ls_cuda_device *cuda = (ls_cuda_device *)device;
    ls_cu_context context;
    cuda->driver.context_push(cuda->context);
    for (int launch = 0; launch < 3; launch++) {
        ls_cuda_product product = {.m = 1, .n = 1, .k = 1, .a_row = 1, .c_row = 1};
        float *operands;
        assert_ok(ls_cuda_empty_scratch(cuda));
        assert_ok(ls_cuda_scratch(cuda, &product.c, 8 * mib));
        assert_ok(ls_cuda_scratch(cuda, &operands, mib));
        assert_ok(ls_cuda_clear(cuda, operands, LS_LANES * sizeof *operands));
        product.b = product.a = operands;
        for (int span = 0; span < 3; span++)
            assert_ok(ls_cuda_multiply(cuda, &product));
        assert_int_equal(ls_cuda_scratch_mark(cuda), 9 * mib);
        assert_in_range(scratch_bytes(cuda), 9 * mib, 12 * mib);
        assert_int_equal(cuda->scratch.count, launch ? 1 : 3);
    }
    cuda->driver.context_pop(&context);
    ls_device_free(device);
}

static void a_missing_module_or_gpu_is_named(void **state) {
    (void)state;
    ls_device *device;
    assert_fails(ls_cuda_device_create(&device, 99, 1), LS_ERR_UNSUPPORTED, "cannot use GPU 99");
    if (!on_real_gpu()) {
        setenv("LOCKSTEP_EMULATED_GPUS", "0", 1);
        assert_fails(ls_cuda_device_create(&device, 0, 1), LS_ERR_UNSUPPORTED, "driver finds none");
        unsetenv("LOCKSTEP_EMULATED_GPUS");
    }
    setenv("LOCKSTEP_CUDA_MODULE", scratch_path("absent.so").text, 1);
    assert_fails(ls_cuda_device_create(&device, 0, 1), LS_ERR_UNSUPPORTED, "no CUDA support here");
    assert_null(device);
    use_cuda();
}

static void a_launch_that_the_driver_refuses_fails_every_later_call(void **state) {
    (void)state;
    if (on_real_gpu())
        skip();
    ls_device *device = open_gpu(0);
    ls_cuda_device *cuda = (ls_cuda_device *)device;
    ls_cu_context context;
    cuda->driver.context_push(cuda->context);
    assert_ok(ls_cuda_run(cuda, "transfer", (ls_cuda_shape){.x = 1, .threads = 512}, (size_t[3]){0},
                          sizeof(size_t[3])));
    cuda->driver.context_pop(&context);
    device->rest(device);
    ls_buffer *buffer;
    assert_fails(device->allocate(device, &buffer, 1, true), LS_ERR_INTERNAL, "limits of kernel transfer");
    assert_fails(ls_device_finish(device), LS_ERR_INTERNAL, "GPU 0 failed");
    ls_device_free(device);
}

typedef enum reader {
    THE_HOST,
    ANOTHER_GPU,
    A_COPY_ACROSS
} reader;

static int signal_on_reading(reader who) {
    pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        ls_device *first = open_gpu(0), *second = open_gpu(1);
        ls_buffer *theirs, *own;
        int64_t word = 0;
        assert_ok(first->adopt(first, &theirs, &(int64_t){7}, sizeof word));
        assert_ok(second->allocate(second, &own, sizeof word, true));
        first->rest(first);
        if (who == THE_HOST)
            word = *(volatile int64_t *)ls_cuda_address((ls_operand){theirs, 0});
        else if (who == ANOTHER_GPU)
            add_words(second, (ls_operand){own, 0}, (ls_operand){theirs, 0}, 1);
        else
            assert_ok(ls_cuda_fetch(second, (ls_operand){own, 0}, (ls_operand){theirs, 0}, sizeof word));
        assert_ok(second->download(second, &word, (ls_operand){own, 0}, sizeof word));
        _exit(word != 7);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? WTERMSIG(status) : -WEXITSTATUS(status);
}

static void an_emulated_gpus_memory_is_reached_only_by_copies(void **state) {
    (void)state;
    if (on_real_gpu())
        skip();
    assert_int_equal(signal_on_reading(THE_HOST), SIGSEGV);
    assert_int_equal(signal_on_reading(ANOTHER_GPU), SIGSEGV);
    assert_int_equal(signal_on_reading(A_COPY_ACROSS), 0);
}

int main(void) {
    use_cuda();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_and_clearing_take_effect_in_order),
        cmocka_unit_test(a_buffer_grows_with_its_contents_and_outlives_its_device),
        cmocka_unit_test(repeated_launches_are_replayed_with_their_new_arguments),
        cmocka_unit_test(too_little_memory_is_reported_and_harms_nothing),
        cmocka_unit_test(scratch_is_little_more_than_a_launch_needs_at_once),
        cmocka_unit_test(a_missing_module_or_gpu_is_named),
        cmocka_unit_test(a_launch_that_the_driver_refuses_fails_every_later_call),
        cmocka_unit_test(an_emulated_gpus_memory_is_reached_only_by_copies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
