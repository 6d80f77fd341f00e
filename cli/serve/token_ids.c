#include "serve/token_ids.h"

#include <stdlib.h>
#include <string.h>

typedef struct speller {
    const ls_tokenizer *tokenizer;
    ls_encoding *encoding;
    size_t before, after; /* the special tokens that the tokenizer puts around a text */
} speller;

static ls_status count_special_tokens(speller *work) {
    ls_status status = ls_encoding_set_text(work->encoding, (ls_text){"a", 1});
    const int32_t *text_indices = ls_encoding_text_indices(work->encoding);
    for (size_t i = 0; i < ls_encoding_length(work->encoding); i++)
        if (text_indices[i] < 0)
            ++*(i == work->before ? &work->before : &work->after);
    return status;
}

static bool read_ids(const json_t *list, int32_t *ids) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        json_int_t id = json_integer_value(item);
        if (!json_is_integer(item) || id < 0 || id > INT32_MAX)
            return false;
        ids[i] = (int32_t)id;
    }
    return json_is_array(list);
}

/* *text stays NULL unless the decoded text encodes to `ids` again. */
static ls_status spell(const speller *work, const int32_t *ids, size_t count, json_t **text) {
    if (count < work->before + work->after)
        return LS_OK;
    size_t own = count - work->before - work->after, size;
    ls_status status = ls_tokenizer_decode(work->tokenizer, ids + work->before, own, false, NULL, 0, &size);
    if (status != LS_OK)
        return status;
    char *bytes = allocate(size + 1, 1);
    status = ls_tokenizer_decode(work->tokenizer, ids + work->before, own, false, bytes, size, &size);
    if (status == LS_OK)
        status = ls_encoding_set_text(work->encoding, (ls_text){bytes, size});
    if (status == LS_OK && ls_encoding_length(work->encoding) == count &&
        (!count || memcmp(ls_encoding_ids(work->encoding), ids, count * sizeof *ids) == 0))
        *text = must_have(json_stringn(bytes, size));
    free(bytes);
    return status;
}

static bool add_text(const speller *work, const json_t *list, json_t *texts, reply *out) {
    size_t index = json_array_size(texts), count = json_array_size(list);
    int32_t *ids = allocate(count + 1, sizeof *ids);
    json_t *text = NULL;
    if (!read_ids(list, ids))
        refuse(out, HTTP_BAD_REQUEST, "input", "input[%zu] must be a list of token ids", index);
    else if (spell(work, ids, count, &text) != LS_OK)
        refuse(out, HTTP_BAD_REQUEST, "input", "input[%zu]: %s", index, ls_last_error());
    else if (!text)
        refuse(out, HTTP_BAD_REQUEST, "input",
               "input[%zu] is not what this model's tokenizer gives for a text, with its special tokens; if "
               "the ids are another tokenizer's, such as tiktoken's, send the text instead",
               index);
    else
        json_push(texts, text);
    free(ids);
    return out->status == HTTP_UNDECIDED;
}

bool spell_out_token_ids(request *asked, const ls_tokenizer *tokenizer) {
    const json_t *field = request_field(asked, "input"), *first = json_array_get(field, 0);
    bool is_one_list = json_is_integer(first);
    if (!is_one_list && !json_is_array(first))
        return true;
    speller work = {.tokenizer = tokenizer};
    bool spelt = (ls_encoding_create(&work.encoding, tokenizer, NULL) == LS_OK &&
                  count_special_tokens(&work) == LS_OK) ||
                 refuse(&asked->reply, HTTP_SERVER_ERROR, "input", "%s", ls_last_error());
    json_t *texts = must_have(json_array());
    for (size_t i = 0; spelt && i < (is_one_list ? 1 : json_array_size(field)); i++)
        spelt = add_text(&work, is_one_list ? field : json_array_get(field, i), texts, &asked->reply);
    ls_encoding_free(work.encoding);
    json_object_set_new(asked->fields, "input", texts);
    return spelt;
}
