#include "device/cuda/emulator/fibre.h"

#include <sys/mman.h>

#if defined(LS_ADDRESS_SANITIZER)
#include <sanitizer/asan_interface.h>
#endif

enum {
    STACK_BYTES = 128 << 10,
    GUARD_BYTES = 64 << 10, /* whole pages, whatever their size */
    STAGGER = 320
};

#if defined(__x86_64__)
/* swapcontext() makes a system call, and a kernel switches at every barrier and shuffle. */
enum {
    SAVED_REGISTERS = 6
};

void ls_fibre_swap(void **from, void *to);
__asm__(".text\n.globl ls_fibre_swap\n.hidden ls_fibre_swap\n.type ls_fibre_swap, @function\n"
        "ls_fibre_swap:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n");

static void prepare(ls_fibre *fibre, void (*entry)(void), size_t number) {
    void **top = (void **)((char *)fibre->stack + STACK_BYTES - number % 64 * STAGGER);
    top[-1] = NULL; /* where a caller's return address would be */
    top[-2] = (void *)entry;
    fibre->top = top - 2 - SAVED_REGISTERS;
}

static void swap(ls_fibre *from, ls_fibre *to) {
    ls_fibre_swap(&from->top, to->top);
}
#else
static void prepare(ls_fibre *fibre, void (*entry)(void), size_t number) {
    getcontext(&fibre->context);
    fibre->context.uc_stack =
        (stack_t){.ss_sp = (void *)fibre->stack, .ss_size = STACK_BYTES - number % 64 * STAGGER};
    makecontext(&fibre->context, entry, 0);
}

static void swap(ls_fibre *from, ls_fibre *to) {
    swapcontext(&from->context, &to->context);
}
#endif

bool ls_fibre_start(ls_fibre *fibre, void (*entry)(void), size_t number) {
    if (!fibre->stack) {
        char *memory = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED || mprotect(memory + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE) != 0)
            return false;
        fibre->stack = memory + GUARD_BYTES;
        fibre->stack_bytes = STACK_BYTES;
    }
#if defined(LS_ADDRESS_SANITIZER)
    ASAN_UNPOISON_MEMORY_REGION(fibre->stack, STACK_BYTES);
#endif
    prepare(fibre, entry, number);
    return true;
}

#if defined(LS_ADDRESS_SANITIZER)
static ls_fibre *leaving;

static void arrive(void *fake_stack) {
    __sanitizer_finish_switch_fiber(fake_stack, &leaving->stack, &leaving->stack_bytes);
}

void ls_fibre_begin(void) {
    arrive(NULL);
}

void ls_fibre_switch(ls_fibre *from, ls_fibre *to) {
    void *fake_stack;
    leaving = from;
    __sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_bytes);
    swap(from, to);
    arrive(fake_stack);
}
#else
void ls_fibre_begin(void) {
}

void ls_fibre_switch(ls_fibre *from, ls_fibre *to) {
    swap(from, to);
}
#endif
