#include "formats/json.h"

#include "core/files.h"
#include "core/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_JSON_BYTES = 256 << 20
};

/* jansson reports a failed allocation as a syntax error, or not at all. */
ls_status ls_json_parse(json_t **out, ls_text text, size_t flags, json_error_t *error) {
    errno = 0;
    *out = json_loadb(text.data, text.size, flags, error);
    return !*out && (errno == ENOMEM || !error->text[0]) ? ls_fail_nomem() : LS_OK;
}

/* Takes over `value`, and returns it with its whole numbers as integers; NULL if memory runs out.
 * jansson bounds the depth. */
static json_t *restore_integers(json_t *value) {
    double number = json_real_value(value);
    if (json_is_real(value) && number > -0x1p53 && number < 0x1p53 && number == (double)(json_int_t)number) {
        json_decref(value);
        return json_integer((json_int_t)number);
    }
    int failed = 0;
    for (size_t i = 0; i < json_array_size(value); i++)
        failed |= json_array_set_new(value, i, restore_integers(json_incref(json_array_get(value, i))));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        failed |=
            json_object_iter_set_new(value, at, restore_integers(json_incref(json_object_iter_value(at))));
    if (failed)
        json_decref(value);
    return failed ? NULL : value;
}

ls_status ls_json_load(json_t **out, const char *folder, const char *name, json_type type, bool required) {
    *out = NULL;
    ls_path path;
    LS_TRY(ls_path_format(&path, "%s/%s", folder, name));
    struct stat link; /* a dangling one, as a damaged cache has, is an error */
    if (!required && lstat(path.text, &link) != 0)
        return LS_OK;
    char *text;
    size_t size;
    LS_TRY(ls_read_file(path.text, MAX_JSON_BYTES, &text, &size));

    size_t mark = strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    json_error_t error;
    json_t *root;
    ls_text content = {text + mark, size - mark};
    ls_status status = ls_json_parse(&root, content, JSON_ALLOW_NUL, &error);
    /* transformers writes 10^30, as an integer, for "no maximum length". */
    if (status == LS_OK && !root && json_error_code(&error) == json_error_numeric_overflow) {
        status = ls_json_parse(&root, content, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
        if (root && !(root = restore_integers(root)))
            status = ls_fail_nomem();
    }
    ls_free(text);
    LS_TRY(status);
    if (!root)
        return ls_fail(LS_ERR_FORMAT, "%s, line %d: not valid JSON: %s", path.text, error.line, error.text);
    if (json_typeof(root) != type) {
        json_decref(root);
        return ls_fail(LS_ERR_FORMAT, "%s must hold a JSON %s", path.text,
                       type == JSON_ARRAY ? "array" : "object");
    }
    *out = root;
    return LS_OK;
}

/* *text is NULL unless it reads back as `value`. Short of memory, jansson may leave out a key and succeed. */
static ls_status dump_exactly(char **text, const json_t *value, size_t flags) {
    json_t *read_back = NULL;
    json_error_t error;
    *text = json_dumps(value, JSON_INDENT(2) | flags);
    ls_status status =
        *text ? ls_json_parse(&read_back, (ls_text){*text, strlen(*text)}, JSON_ALLOW_NUL, &error)
              : ls_fail_nomem();
    if (status == LS_OK && !read_back && json_error_code(&error) != json_error_numeric_overflow)
        status = ls_fail_nomem();
    if (!json_equal(value, read_back)) {
        free(*text);
        *text = NULL;
    }
    json_decref(read_back);
    return status;
}

ls_status ls_json_unpack(bool *matched, const json_t *value, const char *form, ...) {
    json_error_t error;
    va_list places;
    va_start(places, form);
    *matched = json_vunpack_ex((json_t *)value, &error, 0, form, places) == 0;
    va_end(places);
    return !*matched && json_error_code(&error) == json_error_out_of_memory ? ls_fail_nomem() : LS_OK;
}

char *ls_json_dump(const json_t *value) {
    /* 15 digits write 0.1 as 0.1; all 17 are used only if some number would not read back. */
    char *dumped;
    if (dump_exactly(&dumped, value, JSON_REAL_PRECISION(15)) == LS_OK && !dumped)
        dump_exactly(&dumped, value, 0);
    char *text = dumped ? ls_format("%s\n", dumped) : NULL;
    free(dumped);
    return text;
}

ls_status ls_json_add_file(json_t *files, const char *name, json_t *content) {
    char *text = content ? ls_json_dump(content) : NULL;
    bool added = text && json_object_set_new(files, name, json_string(text)) == 0;
    ls_free(text);
    json_decref(content);
    return added ? LS_OK : ls_fail_nomem();
}
