/* The calls that give ids alone. */
#include "text/encode.h"

#include "core/memory.h"

static ls_status encode_texts(const ls_tokenizer *tokenizer, const ls_text texts[2], size_t room,
                              ls_text_tokens tokens[2]) {
    ls_encode_request request = {.wanted = tokenizer->cuts_left ? SIZE_MAX : room};
    LS_TRY(ls_encode(tokenizer, texts[0], &request, &tokens[0]));
    if (texts[1].size == 0)
        return LS_OK;
    LS_TRY(ls_encode(tokenizer, texts[1], &request, &tokens[1]));
    if (room % 2 == 0 || LS_MIN(tokens[0].list.count, tokens[1].list.count) <= request.wanted)
        return LS_OK;
    /* The longer gets the odd place, and only their whole lengths tell which that is. */
    request.wanted = SIZE_MAX;
    tokens[0].list.count = tokens[1].list.count = 0;
    LS_TRY(ls_encode(tokenizer, texts[0], &request, &tokens[0]));
    return ls_encode(tokenizer, texts[1], &request, &tokens[1]);
}

/* `types` may be NULL. */
static ls_status fill_template(const ls_template *form, const ls_text_tokens tokens[2], ls_token_list *list,
                               ls_token_list *types) {
    size_t count = form->special_count;
    for (size_t i = 0; i < 2; i++)
        count += tokens[i].kept.end - tokens[i].kept.start;
    LS_TRY(LS_RESERVE(list->ids, list->capacity, list->count + count));
    if (types)
        LS_TRY(LS_RESERVE(types->ids, types->capacity, types->count + count));
    for (const ls_template_item *item = form->items; item < form->items + form->count; item++) {
        const int32_t *ids = item->text == LS_NO_TEXT ? &item->id : tokens[item->text].list.ids;
        ls_text_span kept = item->text == LS_NO_TEXT ? (ls_text_span){0, 1} : tokens[item->text].kept;
        for (size_t i = kept.start; i < kept.end; i++) {
            list->ids[list->count++] = ids[i];
            if (types)
                types->ids[types->count++] = item->type_id;
        }
    }
    return LS_OK;
}

static ls_status append(const ls_tokenizer *tokenizer, const ls_template *form, const ls_text texts[2],
                        size_t max_length, ls_token_list *list, ls_token_list *types, bool *cut) {
    *cut = false;
    size_t room;
    LS_TRY(ls_room_for_texts(form, form->special_count, max_length, &room));
    ls_text_tokens tokens[2] = {0};
    ls_status status = encode_texts(tokenizer, texts, room, tokens);
    if (status == LS_OK) {
        *cut = ls_truncate(tokenizer, tokens, room);
        status = fill_template(form, tokens, list, types);
    }
    ls_text_tokens_release(&tokens[0]);
    ls_text_tokens_release(&tokens[1]);
    return status;
}

ls_status ls_tokenizer_append(const ls_tokenizer *tokenizer, ls_text text, size_t max_length,
                              ls_token_list *list, bool *cut) {
    return append(tokenizer, &tokenizer->post_processor.single, (ls_text[2]){text}, max_length, list, NULL,
                  cut);
}

ls_status ls_tokenizer_append_pair(const ls_tokenizer *tokenizer, ls_text first, ls_text second,
                                   size_t max_length, ls_token_list *list, ls_token_list *types, bool *cut) {
    return append(tokenizer, &tokenizer->post_processor.pair, (ls_text[]){first, second}, max_length, list,
                  types, cut);
}

ls_status ls_tokenizer_fill_empty(const ls_tokenizer *tokenizer, ls_token_list *list, size_t start) {
    if (list->count > start)
        return LS_OK;
    int32_t id = tokenizer->end_id >= 0 ? tokenizer->end_id : LS_MAX(tokenizer->start_id, 0);
    return ls_token_list_add(list, &id, 1);
}

ls_status ls_tokenizer_encode(const ls_tokenizer *tokenizer, ls_text text, int32_t *ids, size_t capacity,
                              size_t *count) {
    if (!tokenizer || !count || (!text.data && text.size) || (!ids && capacity))
        return ls_fail(LS_ERR_ARGUMENT, "ls_tokenizer_encode: an argument is NULL");
    ls_token_list list = {0};
    bool cut;
    ls_status status = ls_tokenizer_append(tokenizer, text, SIZE_MAX, &list, &cut);
    *count = list.count;
    for (size_t i = 0; i < LS_MIN(list.count, capacity); i++)
        ids[i] = list.ids[i];
    ls_free(list.ids);
    return status;
}

ls_status ls_token_list_add(ls_token_list *list, const int32_t *ids, size_t count) {
    LS_TRY(LS_RESERVE(list->ids, list->capacity, list->count + count));
    for (size_t i = 0; i < count; i++)
        list->ids[list->count++] = ids[i];
    return LS_OK;
}
