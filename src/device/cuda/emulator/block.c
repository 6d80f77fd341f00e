/* A thread runs until it must wait, and those that it wakes go next. So threads get as far apart as their
 * barriers allow, which is what shows a missing one. A thread takes a fibre of its own only if it waits. */
#include "device/cuda/emulator/block.h"

#include "device/cuda/emulator/fibre.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_THREADS = 1024,
    WARP = 32,
    MAX_COPIES = 192, /* that a thread has in flight */
    POISON = 0xFF     /* as floats, NaN */
};

typedef struct async_copy {
    void *to;
    const void *from;
    unsigned bytes, group;
} async_copy;

typedef struct thread_state {
    ls_fibre *fibre; /* NULL until it starts */
    uint32_t mask, value;
    unsigned source; /* the lane whose value it wants, or WARP for a ballot */
    unsigned copies, groups;
} thread_state;

typedef struct warp_state {
    uint32_t present, waiting;
} warp_state;

ls_emulated_thread ls_emulated;

static struct {
    const ls_emulated_launch *launch;
    uint64_t random;
    thread_state threads[MAX_THREADS];
    warp_state warps[MAX_THREADS / WARP];
    uint16_t order[MAX_THREADS], ready[MAX_THREADS];
    unsigned ready_count, finished, at_barrier, barrier_line;
    bool faulted;
    char fault[256];
} block;

static async_copy copies[MAX_THREADS][MAX_COPIES];
static ls_fibre host, fibres[MAX_THREADS], *idle[MAX_THREADS], *running;
static size_t fibre_count, idle_count;

static void switch_to(ls_fibre *next) {
    ls_fibre *previous = running;
    running = next;
    if (next != previous)
        ls_fibre_switch(previous, next);
}

void ls_emulated_fault(const char *what) {
    snprintf(block.fault, sizeof block.fault, "%s in kernel %s, block (%u, %u, %u), thread %u", what,
             block.launch->kernel->name, ls_emulated.block[0], ls_emulated.block[1], ls_emulated.block[2],
             ls_emulated.thread);
    block.faulted = true;
    switch_to(&host);
}

static void fibre_main(void);

static ls_fibre *idle_fibre(void) {
    if (idle_count)
        return idle[--idle_count];
    if (ls_fibre_start(&fibres[fibre_count], fibre_main, fibre_count))
        return &fibres[fibre_count++];
    ls_emulated_fault("no memory for a stack");
    return &host;
}

/* Returns when this fibre has a thread to run again. */
static void run_next(void) {
    if (block.ready_count == 0) {
        if (block.finished < ls_emulated.threads)
            ls_emulated_fault("a barrier or shuffle that some threads never reach");
        switch_to(&host);
        return;
    }
    ls_emulated.thread = block.ready[--block.ready_count];
    thread_state *next = &block.threads[ls_emulated.thread];
    if (!next->fibre)
        next->fibre = idle_fibre();
    switch_to(next->fibre);
}

static void fibre_main(void) {
    ls_fibre_begin();
    for (;;) {
        block.launch->kernel->entry(block.launch->arguments);
        block.finished++;
        idle[idle_count++] = running;
        run_next();
    }
}

/* Forwards, backwards, or by a stride that reaches every item. */
typedef struct ordering {
    uint64_t count, next, stride;
} ordering;

static uint64_t common_divisor(uint64_t a, uint64_t b) {
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static ordering choose_order(uint64_t count) {
    uint64_t bits = ls_emulated_random(&block.random), stride = (bits >> 32) % count;
    if (bits % 4 < 2)
        return bits % 4 ? (ordering){count, 0, 1} : (ordering){count, count - 1, count - 1};
    while (common_divisor(count, stride) != 1)
        stride++;
    return (ordering){count, (bits >> 8) % count, stride};
}

static uint64_t take(ordering *order) {
    uint64_t item = order->next;
    order->next += order->stride;
    order->next -= order->next >= order->count ? order->count : 0;
    return item;
}

static void wake_all(void) {
    memcpy(block.ready, block.order, ls_emulated.threads * sizeof *block.order);
    block.ready_count = ls_emulated.threads;
    block.at_barrier = 0;
}

void ls_emulated_barrier(unsigned line) {
    if (block.at_barrier++ && line != block.barrier_line)
        ls_emulated_fault("threads at different barriers");
    block.barrier_line = line;
    if (block.at_barrier == ls_emulated.threads)
        wake_all();
    run_next();
}

static void release_lanes(unsigned first, uint32_t mask, uint32_t lanes) {
    thread_state *warp = &block.threads[first];
    uint32_t values[WARP], ballot = 0, flip = (uint32_t)block.random >> 27;
    for (uint32_t left = lanes; left; left &= left - 1) {
        int lane = __builtin_ctz(left);
        if (warp[lane].mask != mask)
            ls_emulated_fault("lanes that meet with different masks");
        values[lane] = warp[lane].value;
        ballot |= (uint32_t)(values[lane] != 0) << lane;
    }
    for (unsigned i = 0; i < WARP; i++) {
        unsigned lane = i ^ flip;
        if (!(lanes >> lane & 1))
            continue;
        warp[lane].value = warp[lane].source == WARP ? ballot : values[warp[lane].source];
        block.ready[block.ready_count++] = (uint16_t)(first + lane);
    }
}

static uint32_t meet(uint32_t mask, uint32_t value, unsigned source) {
    unsigned lane = ls_emulated.thread % WARP;
    thread_state *self = &block.threads[ls_emulated.thread];
    warp_state *warp = &block.warps[ls_emulated.thread / WARP];
    uint32_t lanes = mask & warp->present;
    if (!(lanes >> lane & 1) || (source < WARP && !(lanes >> source & 1)))
        ls_emulated_fault("a shuffle with a lane outside its mask");
    self->mask = mask;
    self->value = value;
    self->source = source;
    warp->waiting |= 1U << lane;
    if ((warp->waiting & lanes) == lanes) {
        warp->waiting &= ~lanes;
        release_lanes(ls_emulated.thread - lane, mask, lanes);
    }
    run_next();
    return self->value;
}

uint32_t ls_emulated_shuffle(uint32_t mask, uint32_t bits, unsigned lane) {
    return meet(mask, bits, lane % WARP);
}

uint32_t ls_emulated_ballot(uint32_t mask, bool condition) {
    return meet(mask, condition, WARP);
}

/* The place is spoilt at once and filled as late as may be, so reading it early shows, as does reusing it. */
void ls_emulated_copy(void *shared, const void *global, unsigned bytes, bool present) {
    thread_state *self = &block.threads[ls_emulated.thread];
    if (((uintptr_t)shared | (uintptr_t)global) & (bytes - 1))
        ls_emulated_fault("a misaligned copy");
    if (self->copies == MAX_COPIES)
        ls_emulated_fault("too many copies in flight");
    memset(shared, POISON, bytes);
    copies[ls_emulated.thread][self->copies++] =
        (async_copy){shared, present ? global : NULL, bytes, self->groups};
}

void ls_emulated_commit(void) {
    block.threads[ls_emulated.thread].groups++;
}

void ls_emulated_await(unsigned pending) {
    thread_state *self = &block.threads[ls_emulated.thread];
    async_copy *list = copies[ls_emulated.thread];
    unsigned kept = 0;
    for (unsigned i = 0; i < self->copies; i++)
        if (list[i].group + pending >= self->groups)
            list[kept++] = list[i];
        else if (list[i].from)
            memcpy(list[i].to, list[i].from, list[i].bytes);
        else
            memset(list[i].to, 0, list[i].bytes);
    self->copies = kept;
}

static void run_block(void) {
    unsigned threads = ls_emulated.threads;
    ordering order = choose_order(threads);
    for (unsigned i = 0; i < threads; i++)
        block.order[i] = (uint16_t)take(&order);
    for (unsigned first = 0; first < threads; first += WARP)
        block.warps[first / WARP] =
            (warp_state){.present = threads - first >= WARP ? UINT32_MAX : (1U << (threads - first)) - 1};
    memset(block.threads, 0, threads * sizeof *block.threads);
    memset(ls_emulated.shared, POISON, block.launch->shared_bytes);
    block.finished = 0;
    wake_all();
    run_next();
}

const char *ls_emulated_run(const ls_emulated_launch *launch, uint64_t seed) {
    const unsigned *sides = launch->blocks;
    void *shared;
    if (posix_memalign(&shared, 16, launch->shared_bytes ? launch->shared_bytes : 1) != 0)
        return "no memory for a block";
    ls_emulated = (ls_emulated_thread){
        .threads = launch->threads, .blocks = {sides[0], sides[1], sides[2]}, .shared = shared};
    block.launch = launch;
    block.random = seed;
    block.faulted = false;
    running = &host;
    ordering order = choose_order((uint64_t)sides[0] * sides[1] * sides[2]);
    for (uint64_t i = 0; i < order.count && !block.faulted; i++) {
        uint64_t number = take(&order);
        ls_emulated.block[0] = (unsigned)(number % sides[0]);
        ls_emulated.block[1] = (unsigned)(number / sides[0] % sides[1]);
        ls_emulated.block[2] = (unsigned)(number / sides[0] / sides[1]);
        run_block();
    }
    free(shared);
    if (block.faulted) /* they stopped in the middle of the kernel */
        fibre_count = idle_count = 0;
    return block.faulted ? block.fault : NULL;
}
