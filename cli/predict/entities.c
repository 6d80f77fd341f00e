/* Tagging: the entities of a text, or of a sentence that came as words. */
#include "csv.h"
#include "predict/answers.h"

#include <stdlib.h>

/* A block may hold both kinds of record. Each call gets the other's as empty. */
static ls_status find_entities(answers *block) {
    const stream *flow = block->flow;
    ls_text *texts = allocate(flow->count, sizeof *texts);
    for (size_t row = 0; row < flow->count; row++)
        texts[row] = flow->word_counts[row] ? (ls_text){"", 0} : flow->texts[row];
    ls_entities_free(block->in_texts);
    ls_entities_free(block->in_words);
    block->in_words = NULL;
    ls_status status = ls_tag_texts(&block->in_texts, block->context, texts, flow->count, &flow->given->text);
    free(texts);
    if (status != LS_OK)
        return status;
    return ls_tag_words(&block->in_words, block->context, flow->words.items, flow->word_counts, flow->count,
                        &flow->given->text);
}

static const ls_entity *entity_at(const answers *block, size_t row, size_t index) {
    return ls_entities_get(block->flow->word_counts[row] ? block->in_words : block->in_texts, row, index);
}

static ls_text text_of(const answers *block, size_t row, const ls_entity *entity) {
    return (ls_text){block->flow->texts[row].data + entity->bytes.start,
                     entity->bytes.end - entity->bytes.start};
}

static json_t *entity_names(const answers *block, bool as_csv) {
    (void)block;
    (void)as_csv;
    return must_have(json_pack("[s]", "entities"));
}

static void add_json_entities(answers *block, size_t row, buffer *line) {
    buffer_add_string(line, "\"entities\": [");
    const ls_entity *entity;
    for (size_t i = 0; (entity = entity_at(block, row, i)); i++) {
        ls_text text = text_of(block, row, entity);
        buffer_add_string(line, i ? ", {\"label\": " : "{\"label\": ");
        buffer_add_json(line, json_string(entity->type));
        buffer_add_string(line, ", \"text\": ");
        buffer_add_json(line, json_stringn_nocheck(text.data, text.size));
        buffer_printf(line, ", \"start\": %zu, \"end\": %zu, \"score\": ", entity->chars.start,
                      entity->chars.end);
        buffer_add_float(line, entity->score);
        buffer_add_string(line, "}");
    }
    buffer_add_string(line, "]");
}

static void add_csv_entities(answers *block, size_t row, buffer *line) {
    buffer cell = {0};
    const ls_entity *entity;
    for (size_t i = 0; (entity = entity_at(block, row, i)); i++) {
        ls_text text = text_of(block, row, entity);
        buffer_printf(&cell, "%s%s: ", i ? "; " : "", entity->type);
        buffer_add(&cell, text.data, text.size);
    }
    if (cell.size)
        csv_add_text(line, (ls_text){cell.data, cell.size});
    buffer_free(&cell);
}

const answer_kind entity_answers = {find_entities, entity_names, add_json_entities, add_csv_entities};
