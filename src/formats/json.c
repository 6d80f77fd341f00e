#include "formats/json.h"

#include "core/files.h"
#include "core/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_JSON_BYTES = 256 << 20
};

/* Takes over `value`, and returns it with its whole numbers as integers. jansson bounds the depth. */
static json_t *restore_integers(json_t *value) {
    double number = json_real_value(value);
    if (json_is_real(value) && number > -0x1p53 && number < 0x1p53 && number == (double)(json_int_t)number) {
        json_decref(value);
        return json_integer((json_int_t)number);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_set_new(value, i, restore_integers(json_incref(json_array_get(value, i))));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        json_object_iter_set_new(value, at, restore_integers(json_incref(json_object_iter_value(at))));
    return value;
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
    json_t *root = json_loadb(text + mark, size - mark, JSON_ALLOW_NUL, &error);
    /* transformers writes 10^30, as an integer, for "no maximum length". */
    if (!root && json_error_code(&error) == json_error_numeric_overflow)
        root = restore_integers(
            json_loadb(text + mark, size - mark, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error));
    ls_free(text);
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

char *ls_json_dump(const json_t *value) {
    /* 15 digits write 0.1 as 0.1; all 17 are used only if some number would not read back. */
    char *dumped = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    json_t *read_back = dumped ? json_loads(dumped, JSON_ALLOW_NUL, NULL) : NULL;
    if (!json_equal(value, read_back)) {
        free(dumped);
        dumped = json_dumps(value, JSON_INDENT(2));
    }
    json_decref(read_back);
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
