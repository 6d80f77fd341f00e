#include "diff/npy_header.h"

#include "message.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_HEADER = 1 << 20,
    VERSION_AT = sizeof NPY_MAGIC - 1,
    LENGTH_AT = VERSION_AT + 2
};

static _Noreturn void refuse(const char *path, const char *key) {
    fail(EXIT_BAD_INPUT, "%s has a malformed .npy header: its %s cannot be read", path, key);
}

static const char *after_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

/* What follows the key, in either kind of quotes, and its colon. */
static const char *find_value(const char *header, const char *path, const char *key) {
    size_t length = strlen(key);
    for (const char *at = strstr(header, key); at; at = strstr(at + 1, key))
        if (at > header && strchr("'\"", at[-1]) && at[length] == at[-1] &&
            *after_spaces(at + length + 1) == ':')
            return after_spaces(after_spaces(at + length + 1) + 1);
    refuse(path, key);
}

static void read_type(tensor *array, const char *path, const char *value) {
    if (*value == '[')
        fail(EXIT_BAD_INPUT, "%s holds records with named fields; save each field as an array of its own",
             path);
    if (*value != '\'' && *value != '"')
        refuse(path, "descr");
    char *descr = must_have(strndup(value + 1, strcspn(value + 1, "'\"")));
    const char *code = descr + (strspn(descr, "<>|=") > 0);
    if (*code == 'O')
        fail(EXIT_BAD_INPUT,
             "%s holds pickled Python objects, not numbers; save an array of one numeric dtype", path);
    if (!(array->type = element_type_with_code(code)))
        fail(EXIT_BAD_INPUT, "%s has the dtype %.40s; diff reads float16 to float64, integers and bools%s",
             path, descr,
             *code == 'c'   ? " (save .real and .imag)"
             : *code == 'V' ? " (NumPy cannot record bfloat16 or float8; safetensors can)"
                            : "");
    array->big_endian = *descr == '>';
    array->dtype = must_have(strdup(array->type->name));
    free(descr);
}

static void read_shape(tensor *array, const char *path, const char *value) {
    if (*value != '(')
        refuse(path, "shape");
    array->shape = allocate(MOST_AXES, sizeof *array->shape);
    array->count = 1;
    for (value = after_spaces(value + 1); *value != ')'; value = after_spaces(value + (*value == ','))) {
        char *end;
        errno = 0;
        uint64_t side = strtoumax(value, &end, 10);
        if (*value < '0' || *value > '9' || errno || side > INT64_MAX || array->rank == MOST_AXES ||
            __builtin_mul_overflow(array->count, side, &array->count))
            refuse(path, "shape");
        array->shape[array->rank++] = (size_t)side;
        value = after_spaces(end + (*end == 'L')); /* from Python 2 */
    }
}

static char *read_header(int fd, const char *path, uint64_t *end) {
    uint8_t major;
    read_exactly(fd, path, VERSION_AT, &major, 1);
    if (major < 1 || major > 3)
        fail(EXIT_BAD_INPUT, "%s is a .npy file of version %d; diff reads versions 1 to 3", path, major);
    uint32_t length = 0;
    size_t length_size = major == 1 ? 2 : 4;
    read_exactly(fd, path, LENGTH_AT, &length, length_size);
    if (length > LONGEST_HEADER)
        fail(EXIT_BAD_INPUT, "%s claims a .npy header of %" PRIu32 " bytes, and the limit is %d", path,
             length, LONGEST_HEADER);
    char *header = allocate((size_t)length + 1, 1);
    read_exactly(fd, path, LENGTH_AT + length_size, header, length);
    *end = LENGTH_AT + length_size + length;
    return header;
}

tensor npy_describe(int fd, const char *path, uint64_t size) {
    tensor array = {.path = must_have(strdup(path))};
    char *header = read_header(fd, path, &array.offset);
    read_type(&array, path, find_value(header, path, "descr"));
    read_shape(&array, path, find_value(header, path, "shape"));
    const char *order = find_value(header, path, "fortran_order");
    array.fortran_order = strncmp(order, "True", 4) == 0;
    if (!array.fortran_order && strncmp(order, "False", 5) != 0)
        refuse(path, "fortran_order");
    free(header);

    uint64_t room = size - array.offset;
    if (array.count > room / array.type->size)
        fail(EXIT_BAD_INPUT, "%s is truncated: it has room for %" PRIu64 " of its %" PRIu64 " elements", path,
             room / array.type->size, array.count);
    if (room > array.count * array.type->size)
        fail(EXIT_BAD_INPUT,
             "%s has %" PRIu64
             " bytes after its array; if several arrays were saved into it, give each a file",
             path, room - array.count * array.type->size);
    return array;
}
