#include "text/post_processor.h"

#include "text/fields.h"

#include <string.h>

void ls_template_spell(ls_template *out, const char *form, int32_t opening, int32_t closing) {
    *out = (ls_template){0};
    for (int32_t type_id = 0; *form; form++) {
        if (*form == '|') {
            type_id = 1;
        } else if (*form == 'A' || *form == 'B') {
            out->items[out->count++] = (ls_template_item){*form - 'A', 0, type_id};
        } else {
            out->items[out->count++] =
                (ls_template_item){LS_NO_TEXT, *form == '<' ? opening : closing, type_id};
            out->special_count++;
        }
    }
}

static ls_status read_id(const json_t *number, const char *name, int32_t *id) {
    return ls_json_token_id(number, id)
               ? LS_OK
               : ls_fail(LS_ERR_FORMAT, "the post_processor has no valid id for %.80s", name);
}

static ls_status add_special_token(ls_template *out, const json_t *json, const json_t *piece,
                                   int32_t type_id) {
    const char *name = json_string_value(ls_field(piece, "id"));
    if (!name)
        return ls_fail(LS_ERR_FORMAT,
                       "the post_processor's template has a piece that is not a token or a text");
    const json_t *ids = ls_field(ls_field(ls_field(json, "special_tokens"), name), "ids");
    if (!json_is_array(ids))
        return ls_fail(LS_ERR_FORMAT, "the post_processor has no valid id for %.80s", name);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        if (out->special_count++ == LS_MAX_TEMPLATE_IDS)
            return ls_fail(LS_ERR_UNSUPPORTED, "the post_processor adds more than %d tokens",
                           LS_MAX_TEMPLATE_IDS);
        ls_template_item *item = &out->items[out->count++];
        *item = (ls_template_item){.text = LS_NO_TEXT, .type_id = type_id};
        LS_TRY(read_id(json_array_get(ids, i), name, &item->id));
    }
    return LS_OK;
}

static ls_status read_template(ls_template *out, const json_t *json, bool is_pair) {
    *out = (ls_template){0};
    const json_t *pieces = ls_field(json, is_pair ? "pair" : "single");
    size_t uses[2] = {0};
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        const json_t *text = ls_field(json_array_get(pieces, i), "Sequence");
        const json_t *piece = text ? text : ls_field(json_array_get(pieces, i), "SpecialToken");
        int32_t type_id = 0;
        if (ls_field(piece, "type_id"))
            LS_TRY(read_id(ls_field(piece, "type_id"), "a type_id", &type_id));
        if (type_id != 0 && !is_pair)
            return ls_fail(LS_ERR_UNSUPPORTED, "a single text with a type_id other than 0 is not supported");
        const char *name = json_string_value(ls_field(text, "id"));
        bool is_second = name && strcmp(name, "B") == 0;
        if (!text)
            LS_TRY(add_special_token(out, json, piece, type_id));
        else if (uses[is_second]++ == 0)
            out->items[out->count++] = (ls_template_item){is_second, 0, type_id};
    }
    if (uses[0] == 1 && uses[1] == is_pair)
        return LS_OK;
    if (!is_pair)
        return ls_fail(LS_ERR_UNSUPPORTED, "the post_processor's single template must hold the text once");
    *out = (ls_template){0}; /* refused when a pair is encoded */
    return LS_OK;
}

static ls_status read_ends(ls_post_processor *processor, const json_t *json, const char *pair_form) {
    int32_t opening, closing;
    LS_TRY(read_id(json_array_get(ls_field(json, "cls"), 1), "cls", &opening));
    LS_TRY(read_id(json_array_get(ls_field(json, "sep"), 1), "sep", &closing));
    ls_template_spell(&processor->single, "<A>", opening, closing);
    ls_template_spell(&processor->pair, pair_form, opening, closing);
    return LS_OK;
}

static ls_status read_trimming(ls_post_processor *processor, const json_t *json) {
    bool trims = true;
    LS_TRY(ls_field_flag(json, "trim_offsets", &trims));
    if (!trims)
        return LS_OK;
    if (processor->trims_offsets)
        return ls_fail(LS_ERR_UNSUPPORTED, "a post_processor that trims offsets twice is not supported");
    processor->trims_offsets = processor->has_prefix_space = true;
    return ls_field_flag(json, "add_prefix_space", &processor->has_prefix_space);
}

/* jansson's limit on nesting bounds the recursion. */
static ls_status read_steps(ls_post_processor *processor, const json_t *json, bool *has_templates) {
    const char *type;
    LS_TRY(ls_field_type(json, "post_processor", &type));
    if (strcmp(type, "Sequence") == 0) {
        const json_t *members;
        LS_TRY(ls_field_members(json, "processors", &members));
        for (size_t i = 0; i < json_array_size(members); i++)
            LS_TRY(read_steps(processor, json_array_get(members, i), has_templates));
        return LS_OK;
    }
    if (strcmp(type, "ByteLevel") == 0)
        return read_trimming(processor, json);
    if (*has_templates)
        return ls_fail(LS_ERR_UNSUPPORTED, "the post_processor %.80s is not supported after a template",
                       type);
    *has_templates = true;
    if (strcmp(type, "BertProcessing") == 0)
        return read_ends(processor, json, LS_BERT_PAIR);
    if (strcmp(type, "RobertaProcessing") == 0) {
        LS_TRY(read_trimming(processor, json));
        return read_ends(processor, json, LS_ROBERTA_PAIR);
    }
    if (strcmp(type, "TemplateProcessing") != 0)
        return ls_fail(LS_ERR_UNSUPPORTED, "the post_processor %.80s is not supported", type);
    LS_TRY(read_template(&processor->single, json, false));
    return read_template(&processor->pair, json, true);
}

ls_status ls_post_processor_init(ls_post_processor *processor, const json_t *json) {
    *processor = (ls_post_processor){0};
    ls_template_spell(&processor->single, "A", 0, 0);
    ls_template_spell(&processor->pair, "A|B", 0, 0);
    bool has_templates = false;
    return json ? read_steps(processor, json, &has_templates) : LS_OK;
}
