#include "serve/request.h"

#include "spelling.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    OTHER_VALUES = 32,    /* in a body, besides its texts and pairs: more than any endpoint has */
    MOST_NUMBERS = 300000 /* OpenAI's limit on the tokens of a request */
};

typedef struct value_counts {
    size_t numbers, others;
} value_counts;

/* A parsed value takes up to 80 times its bytes, so they are counted first. `others` may be too high. */
static value_counts count_values(const buffer *body) {
    value_counts counts = {0};
    bool in_string = false, at_value = true;
    for (size_t at = 0; at < body->size; at++) {
        unsigned char byte = (unsigned char)body->data[at];
        if (at_value && !isspace(byte))
            ++*(isdigit(byte) ? &counts.numbers : &counts.others);
        if (in_string && byte == '\\')
            at++;
        else if (byte == '"')
            in_string = !in_string;
        if (!isspace(byte))
            at_value = !in_string && (byte == ',' || byte == '[' || byte == '{');
    }
    return counts;
}

static bool check_name(request *asked, const char *name, const char *const *known) {
    spelling guess = {.typed = name};
    for (; *known; known++) {
        if (strcmp(*known, name) == 0)
            return true;
        spelling_consider(&guess, *known);
    }
    if (guess.nearest)
        return refuse(&asked->reply, HTTP_BAD_REQUEST, NULL, "there is no field '%.100s'; did you mean %s?",
                      name, guess.nearest);
    return refuse(&asked->reply, HTTP_BAD_REQUEST, NULL, "there is no field '%.100s'", name);
}

bool request_parse(request *asked, const buffer *body, const char *const *known, size_t max_inputs) {
    value_counts counts = count_values(body);
    if (counts.others > 2 * max_inputs + OTHER_VALUES || counts.numbers > MOST_NUMBERS)
        return refuse(&asked->reply, HTTP_BAD_REQUEST, NULL,
                      "the body has too many values: a request has at most %zu texts (--max-inputs) and %d "
                      "token ids",
                      max_inputs, MOST_NUMBERS);
    json_error_t error;
    asked->fields = json_loadb(body->size ? body->data : "", body->size,
                               JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (!asked->fields)
        return refuse(&asked->reply, HTTP_BAD_REQUEST, NULL, "the body is not JSON: %s, at byte %d",
                      error.text, error.position);
    if (!json_is_object(asked->fields))
        return refuse(&asked->reply, HTTP_BAD_REQUEST, NULL, "the body must be a JSON object");

    const char *name;
    json_t *value;
    json_object_foreach(asked->fields, name, value) {
        if (!json_is_null(value) && strcmp(name, "model") != 0 && !check_name(asked, name, known))
            return false;
    }
    /* Clients must name a model, often one of OpenAI's. There is only one here, and the reply names it. */
    return request_read_string(asked, "model", &(ls_text){0});
}

const json_t *request_field(const request *asked, const char *name) {
    const json_t *value = json_object_get(asked->fields, name);
    return json_is_null(value) ? NULL : value;
}

static ls_text text_in(const json_t *string) {
    return (ls_text){json_string_value(string), json_string_length(string)};
}

bool request_read_string(request *asked, const char *name, ls_text *value) {
    const json_t *field = request_field(asked, name);
    if (field && !json_is_string(field))
        return refuse(&asked->reply, HTTP_BAD_REQUEST, name, "%s must be a string", name);
    if (field)
        *value = text_in(field);
    return true;
}

bool request_read_count(request *asked, const char *name, int32_t *value) {
    const json_t *field = request_field(asked, name);
    json_int_t number = json_integer_value(field);
    if (field && number < 1)
        return refuse(&asked->reply, HTTP_BAD_REQUEST, name, "%s must be a whole number of 1 or more", name);
    if (field)
        *value = number < INT32_MAX ? (int32_t)number : INT32_MAX;
    return true;
}

bool request_read_switch(request *asked, const char *name, bool *value) {
    const json_t *field = request_field(asked, name);
    if (field && !json_is_boolean(field))
        return refuse(&asked->reply, HTTP_BAD_REQUEST, name, "%s must be true or false", name);
    if (field)
        *value = json_is_true(field);
    return true;
}

static size_t count_texts(const json_t *field) {
    return json_is_array(field) ? json_array_size(field) : 1;
}

static bool read_texts(request *asked, const char *name, ls_text **texts) {
    const json_t *field = request_field(asked, name);
    if (!json_is_string(field) && !json_is_array(field))
        return refuse(&asked->reply, HTTP_BAD_REQUEST, name, "%s must be a string or a list of strings",
                      name);
    *texts = allocate(count_texts(field), sizeof **texts);
    for (size_t i = 0; i < count_texts(field); i++) {
        const json_t *item = json_is_array(field) ? json_array_get(field, i) : field;
        if (!json_is_string(item))
            return refuse(&asked->reply, HTTP_BAD_REQUEST, name, "%s[%zu] must be a string", name, i);
        (*texts)[i] = text_in(item);
    }
    return true;
}

bool request_read_input(request *asked, const char *name, size_t max_inputs) {
    if (!read_texts(asked, name, &asked->texts))
        return false;
    asked->count = count_texts(request_field(asked, name));
    return asked->count <= max_inputs ||
           refuse(&asked->reply, HTTP_BAD_REQUEST, name,
                  "%s has %zu texts, and a request has at most %zu (--max-inputs)", name, asked->count,
                  max_inputs);
}

bool request_read_pairs(request *asked) {
    const json_t *field = request_field(asked, "pair");
    if (!field)
        return true;
    if (!read_texts(asked, "pair", &asked->pairs))
        return false;
    return count_texts(field) == asked->count ||
           refuse(&asked->reply, HTTP_BAD_REQUEST, "pair",
                  "pair must have as many texts as input: %zu, not %zu", asked->count, count_texts(field));
}

void request_release(request *asked) {
    json_decref(asked->fields);
    free(asked->texts);
    free(asked->pairs);
    free(asked->hits);
    buffer_free(&asked->reply.body);
}
