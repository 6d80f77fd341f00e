/* The allocator is replaced for the whole process. The rest is wrapped by the linker, for our code alone. */
#include "faults/faults.h"

#include "core/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* A sanitizer allocates before it is ready to check anything. */
#define EARLY __attribute__((no_sanitize("address", "undefined", "thread")))
#define REPLACEMENT EARLY __attribute__((visibility("default")))

static bool active, parsing_json;
static fault plan;
static fault_report report;

void faults_begin(fault planned) {
    plan = planned;
    report = (fault_report){0};
    active = true;
}

fault_report faults_end(void) {
    active = false;
    return report;
}

EARLY static bool fails(fault_kind kind, int cause) {
    if (!active || kind != plan.kind || ++report.calls < plan.first || !plan.first)
        return false;
    if (report.calls > plan.first && !plan.lasts)
        return false;
    errno = cause;
    return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses)
 */
#define UNDERLYING(result, name, parameters)                                                                 \
    __attribute__((weak)) result __interceptor_##name parameters;                                            \
    result __libc_##name parameters;
#define NEXT(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)

UNDERLYING(void *, malloc, (size_t))
UNDERLYING(void *, calloc, (size_t, size_t))
UNDERLYING(void *, realloc, (void *, size_t))
UNDERLYING(void, free, (void *))

EARLY static void *counted(void *block) {
    report.blocks += active && block;
    return block;
}

/* jansson's lexer doubles a buffer from 16 bytes, and may crash if that fails: see docs/limits.md. */
EARLY static bool is_spared(size_t size) {
    return parsing_json && size > 16 && (size & (size - 1)) == 0;
}

REPLACEMENT void *malloc(size_t size) {
    return !is_spared(size) && fails(FAULT_MEMORY, ENOMEM) ? NULL : counted(NEXT(malloc)(size));
}

REPLACEMENT void *calloc(size_t count, size_t size) {
    return fails(FAULT_MEMORY, ENOMEM) ? NULL : counted(NEXT(calloc)(count, size));
}

REPLACEMENT void *realloc(void *block, size_t size) {
    if (fails(FAULT_MEMORY, ENOMEM))
        return NULL;
    return block ? NEXT(realloc)(block, size) : counted(NEXT(realloc)(NULL, size));
}

REPLACEMENT void *reallocarray(void *block, size_t count, size_t size) {
    return realloc(block, count * size);
}

REPLACEMENT void free(void *block) {
    report.blocks -= active && block;
    NEXT(free)(block);
}

#define DECLARE_WRAPPER(result, name, parameters)                                                            \
    result __real_##name parameters;                                                                         \
    result __wrap_##name parameters;                                                                         \
    result __wrap_##name parameters

DECLARE_WRAPPER(json_t *, json_loadb, (const char *text, size_t size, size_t flags, json_error_t *error)) {
    parsing_json = true;
    json_t *value = __real_json_loadb(text, size, flags, error);
    parsing_json = false;
    return value;
}

static long whole_pages(size_t size) {
    return (long)ls_round_up(size, (size_t)sysconf(_SC_PAGESIZE));
}

DECLARE_WRAPPER(void *, mmap64, (void *at, size_t size, int protection, int flags, int fd, off_t offset)) {
    void *start =
        fails(FAULT_MEMORY, ENOMEM) ? MAP_FAILED : __real_mmap64(at, size, protection, flags, fd, offset);
    report.mapped += start == MAP_FAILED ? 0 : whole_pages(size);
    return start;
}

DECLARE_WRAPPER(int, munmap, (void *start, size_t size)) {
    report.mapped -= whole_pages(size);
    return __real_munmap(start, size);
}

/* Syncing in earnest would be most of the test's time. */
DECLARE_WRAPPER(int, fsync, (int fd)) {
    (void)fd;
    return fails(FAULT_FILES, EIO) ? -1 : 0;
}

/* A disk that fills takes part of a write first. */
DECLARE_WRAPPER(ssize_t, write, (int fd, const void *data, size_t size)) {
    bool is_last = active && plan.kind == FAULT_FILES && report.calls + 2 == plan.first;
    return fails(FAULT_FILES, ENOSPC) ? -1 : __real_write(fd, data, is_last ? (size + 1) / 2 : size);
}

#define FAILING(result, name, parameters, arguments, cause, failure)                                         \
    DECLARE_WRAPPER(result, name, parameters) {                                                              \
        return fails(FAULT_FILES, cause) ? failure : __real_##name arguments;                                \
    }

FAILING(int, open64, (const char *path, int flags, mode_t mode), (path, flags, mode), EMFILE, -1)
FAILING(FILE *, fopen64, (const char *path, const char *mode), (path, mode), EMFILE, NULL)
FAILING(DIR *, opendir, (const char *path), (path), EMFILE, NULL)
FAILING(ssize_t, read, (int fd, void *data, size_t size), (fd, data, size), EIO, -1)
FAILING(ssize_t, pread64, (int fd, void *data, size_t size, off_t at), (fd, data, size, at), EIO, -1)
FAILING(int, flock, (int fd, int how), (fd, how), ENOLCK, -1)
FAILING(int, mkdir, (const char *path, mode_t mode), (path, mode), ENOSPC, -1)
FAILING(char *, mkdtemp, (char *path), (path), ENOSPC, NULL)
FAILING(int, mkostemp64, (char *path, int flags), (path, flags), ENOSPC, -1)
FAILING(int, rename, (const char *from, const char *to), (from, to), EIO, -1)
FAILING(int, renameat, (int a, const char *from, int b, const char *to), (a, from, b, to), EIO, -1)
FAILING(int, renameat2, (int a, const char *from, int b, const char *to, unsigned how), (a, from, b, to, how),
        EIO, -1)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses)
 */
