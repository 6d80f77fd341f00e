#include "text/post_processor.h"

#include "text/fields.h"

#include <string.h>

static ls_status add_id(ls_template *single, const json_t *number, const char *name) {
    if (single->count == LS_MAX_TEMPLATE_IDS)
        return ls_fail(LS_ERR_UNSUPPORTED, "the post_processor adds more than %d tokens",
                       LS_MAX_TEMPLATE_IDS);
    if (!ls_json_token_id(number, &single->ids[single->count++]))
        return ls_fail(LS_ERR_FORMAT, "the post_processor has no valid id for %.80s", name);
    return LS_OK;
}

static ls_status add_special_token(ls_template *single, const json_t *json, const json_t *piece) {
    const char *name = json_string_value(ls_field(ls_field(piece, "SpecialToken"), "id"));
    if (!name)
        return ls_fail(LS_ERR_FORMAT,
                       "the post_processor's template has a piece that is not a token or a text");
    const json_t *ids = ls_field(ls_field(ls_field(json, "special_tokens"), name), "ids");
    if (!json_is_array(ids))
        return ls_fail(LS_ERR_FORMAT, "the post_processor has no valid id for %.80s", name);
    for (size_t i = 0; i < json_array_size(ids); i++)
        LS_TRY(add_id(single, json_array_get(ids, i), name));
    return LS_OK;
}

static ls_status read_template(ls_template *single, const json_t *json) {
    const json_t *pieces = ls_field(json, "single");
    size_t text_count = 0;
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        const json_t *piece = json_array_get(pieces, i);
        size_t segment = 0;
        LS_TRY(ls_field_size(ls_field(piece, "Sequence"), "type_id", &segment));
        LS_TRY(ls_field_size(ls_field(piece, "SpecialToken"), "type_id", &segment));
        if (segment != 0)
            return ls_fail(LS_ERR_UNSUPPORTED, "a single text with a type_id other than 0 is not supported");
        if (ls_field(piece, "Sequence")) {
            single->text_at = single->count;
            text_count++;
        } else {
            LS_TRY(add_special_token(single, json, piece));
        }
    }
    if (text_count != 1)
        return ls_fail(LS_ERR_UNSUPPORTED, "the post_processor's single template must hold the text once");
    return LS_OK;
}

ls_status ls_template_init(ls_template *single, const json_t *json) {
    *single = (ls_template){0};
    if (!json)
        return LS_OK;
    const char *type;
    LS_TRY(ls_field_type(json, "post_processor", &type));
    if (strcmp(type, "TemplateProcessing") == 0)
        return read_template(single, json);
    if (strcmp(type, "BertProcessing") != 0 && strcmp(type, "RobertaProcessing") != 0)
        return ls_fail(LS_ERR_UNSUPPORTED, "the post_processor %.80s is not supported", type);
    single->text_at = 1;
    LS_TRY(add_id(single, json_array_get(ls_field(json, "cls"), 1), "cls"));
    return add_id(single, json_array_get(ls_field(json, "sep"), 1), "sep");
}
