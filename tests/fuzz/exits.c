/* The command ends at its first error and frees nothing. Here that error becomes a return, and what the
 * command prints is checked and dropped. */
#include "message.h" /* before cmocka makes fail() a macro */

#include "buffer.h"
#include "core/utf8.h"
#include "fuzz/fuzz.h"

#include <fcntl.h>

enum {
    MOST_OPEN_FILES = 8 /* that a parser may leave behind */
};

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__attribute__((weak)) void __lsan_disable(void);
__attribute__((weak)) void __lsan_enable(void);

static jmp_buf *way_back;

/* Left open, tables would use up a long run's memory. */
static ls_table *tables[MOST_OPEN_FILES];
static size_t table_count;

ls_status __real_ls_table_open(ls_table **out, const char *path, const ls_table_options *options);
ls_status __wrap_ls_table_open(ls_table **out, const char *path, const ls_table_options *options);
ls_status __wrap_ls_table_open(ls_table **out, const char *path, const ls_table_options *options) {
    ls_status status = __real_ls_table_open(out, path, options);
    if (way_back && table_count < LS_COUNT(tables))
        tables[table_count++] = *out;
    return status;
}

void __real_ls_table_close(ls_table *table);
void __wrap_ls_table_close(ls_table *table);
void __wrap_ls_table_close(ls_table *table) {
    for (size_t i = 0; i < table_count; i++)
        if (tables[i] == table)
            tables[i] = NULL;
    __real_ls_table_close(table);
}

/* No input may reach a terminal as an escape sequence. */
void __wrap_print_and_free(buffer *text);
void __wrap_print_and_free(buffer *text) {
    FUZZ_CHECK(ls_utf8_valid_size((ls_text){text->data, text->size}) == text->size);
    for (size_t i = 0; i < text->size; i++)
        FUZZ_CHECK((unsigned char)text->data[i] >= ' ' || text->data[i] == '\n');
    buffer_free(text);
}

_Noreturn void __wrap_process_fail(int status, const char *error);
_Noreturn void __wrap_process_fail(int status, const char *error) {
    FUZZ_CHECK(way_back && status == EXIT_BAD_INPUT && error && *error && !strchr(error, '\n'));
    ls_set_error("%s", error);
    longjmp(*way_back, 1);
}

/* What only leaves is "out of memory", which is also how a value that JSON cannot hold would show. */
_Noreturn void __wrap_process_exit(int status);
_Noreturn void __wrap_process_exit(int status) {
    __wrap_process_fail(status, NULL);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool returns(void (*work)(const fuzz_input *input), const fuzz_input *input) {
    static jmp_buf place;
    way_back = &place;
    if (setjmp(place))
        return false;
    work(input);
    return true;
}

bool fuzz_survives(void (*work)(const fuzz_input *input), const fuzz_input *input) {
    static FILE *nowhere;
    FILE *errors = stderr;
    FUZZ_CHECK(nowhere || (nowhere = fopen("/dev/null", "we")));
    int unused[MOST_OPEN_FILES];
    for (size_t i = 0; i < MOST_OPEN_FILES; i++)
        unused[i] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    for (size_t i = 0; i < MOST_OPEN_FILES; i++)
        close(unused[i]);
    be_silent();
    if (__lsan_disable)
        __lsan_disable();
    stderr = nowhere;
    bool survived = returns(work, input);
    stderr = errors;
    way_back = NULL;
    if (__lsan_enable)
        __lsan_enable();
    for (size_t i = 0; !survived && i < table_count; i++)
        ls_table_close(tables[i]);
    table_count = 0;
    for (size_t i = 0; !survived && i < MOST_OPEN_FILES; i++)
        close(unused[i]);
    return survived;
}
