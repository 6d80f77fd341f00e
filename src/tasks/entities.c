/* The public calls that tag texts. */
#include "core/float_env.h"
#include "tasks/context.h"
#include "tasks/passages.h"
#include "tasks/tag_scheme.h"

#include <lockstep/entities.h>

/* Where a text's part of the lists starts. */
typedef struct start {
    size_t entity, word;
} start;

struct ls_entities {
    const ls_model *model;
    ls_tag_scheme scheme;
    size_t text_count;
    start *starts; /* [text_count + 1] */
    int32_t *tags; /* for each word */
    ls_entity *items;
    size_t count, capacity;
};

typedef struct request {
    const ls_text *texts;
    const size_t *lengths; /* NULL unless the texts are words */
    size_t count;
    ls_passages passages;
    float *scores;
} request;

/* A place in pieces of text, each of which is followed by one space. */
typedef struct cursor {
    const ls_text *piece;
    size_t piece_start, byte, character;
} cursor;

static bool starts_character(const cursor *at) {
    size_t offset = at->byte - at->piece_start;
    return offset == at->piece->size || (at->piece->data[offset] & 0xC0) != 0x80;
}

/* It goes back only in a whole text, where a character that normalises to several words is in each. */
static size_t characters_before(cursor *at, size_t byte) {
    while (at->byte > byte) {
        at->byte--;
        at->character -= starts_character(at);
    }
    while (at->byte < byte) {
        at->character += starts_character(at);
        if (++at->byte > at->piece_start + at->piece->size) {
            at->piece++;
            at->piece_start = at->byte;
        }
    }
    return at->character;
}

static ls_status add_entities(ls_entities *found, const request *asked, size_t text) {
    const ls_passage *passage = &asked->passages.items[text];
    size_t first = passage->first_word;
    cursor at = {.piece = asked->texts + (asked->lengths ? first : text)};
    for (ls_tag_span span = {0};
         ls_next_entity(&found->scheme, found->tags + first, passage->word_count, &span);) {
        LS_TRY(LS_RESERVE(found->items, found->capacity, found->count + 1));
        const ls_word *words = asked->passages.words + first;
        double total = 0;
        for (size_t word = span.start; word < span.end; word++)
            total += asked->scores[first + word];
        ls_entity *entity = &found->items[found->count++];
        *entity = (ls_entity){.type = found->scheme.types.names[span.type],
                              .words = {span.start, span.end},
                              .bytes = {words[span.start].bytes.start, words[span.end - 1].bytes.end},
                              .score = (float)(total / (double)(span.end - span.start))};
        entity->chars.start = characters_before(&at, entity->bytes.start);
        entity->chars.end = characters_before(&at, entity->bytes.end);
    }
    found->starts[text + 1] = (start){found->count, first + passage->word_count};
    return LS_OK;
}

static ls_status tokenize(request *asked) {
    ls_passages *passages = &asked->passages;
    for (size_t i = 0; i < asked->count; i++) {
        ls_status status =
            asked->lengths
                ? ls_passages_add_words(passages, asked->texts + passages->word_count, asked->lengths[i])
                : ls_passages_add_text(passages, asked->texts[i]);
        if (status != LS_OK)
            return ls_fail(status, "%s[%zu]: %s", asked->lengths ? "sentences" : "texts", i, ls_last_error());
    }
    return LS_OK;
}

static ls_status find(ls_entities *found, ls_context *context, request *asked,
                      const ls_inference_options *options) {
    const ls_model *model = found->model = context->model;
    if (model->head.kind != LS_HEAD_TOKEN)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "the model in %s is for the task %s, and has no head that tags words; train it with "
                       "--task tag, or use one such as dslim/bert-base-NER",
                       model->folder, ls_model_task(model));
    size_t max_length;
    ls_compiled *plans;
    LS_TRY(ls_context_use_head(context, options, &max_length, &plans));
    LS_TRY(ls_frame_check_cancelled(&context->frame));
    LS_TRY(ls_tag_scheme_init(&found->scheme, model->labels, model->label_count));
    LS_TRY(ls_passages_init(&asked->passages, model->tokenizer, max_length, asked->lengths != NULL));
    LS_TRY(tokenize(asked));
    found->text_count = asked->count;
    found->starts = ls_alloc(asked->count + 1, sizeof *found->starts);
    found->tags = ls_alloc(asked->passages.word_count + 1, sizeof *found->tags);
    asked->scores = ls_alloc(asked->passages.word_count + 1, sizeof *asked->scores);
    if (!found->starts || !found->tags || !asked->scores)
        return ls_fail_nomem();
    ls_scoring scoring = ls_context_scoring_of(context, &plans->predict);
    LS_TRY(ls_passages_tag(&asked->passages, NULL, asked->count, &scoring, found->tags, asked->scores));
    for (size_t text = 0; text < asked->count; text++)
        LS_TRY(add_entities(found, asked, text));
    return LS_OK;
}

static ls_status answer(ls_entities **out, ls_context *context, request asked,
                        const ls_inference_options *options) {
    ls_entities *found = ls_alloc(1, sizeof *found);
    if (!found)
        return ls_fail_nomem();
    fenv_t callers = ls_float_env_enter();
    ls_status status = ls_context_leave(context, &callers, find(found, context, &asked, options));
    ls_passages_release(&asked.passages);
    ls_free(asked.scores);
    if (status == LS_OK)
        *out = found;
    else
        ls_entities_free(found);
    return status;
}

ls_status ls_tag_texts(ls_entities **out, ls_context *context, const ls_text *texts, size_t count,
                       const ls_inference_options *options) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(context && (texts || !count));
    return answer(out, context, (request){texts, .count = count}, options);
}

ls_status ls_tag_words(ls_entities **out, ls_context *context, const ls_text *words, const size_t *lengths,
                       size_t count, const ls_inference_options *options) {
    static const ls_text no_words[1];
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(context && (lengths || !count));
    for (size_t i = 0; i < count; i++)
        LS_REQUIRE(words || !lengths[i]);
    return answer(out, context, (request){words ? words : no_words, lengths, .count = count}, options);
}

void ls_entities_free(ls_entities *entities) {
    if (!entities)
        return;
    ls_tag_scheme_release(&entities->scheme);
    ls_free(entities->starts);
    ls_free(entities->tags);
    ls_free(entities->items);
    ls_free(entities);
}

const ls_entity *ls_entities_get(const ls_entities *entities, size_t text, size_t index) {
    if (text >= entities->text_count)
        return NULL;
    const start *from = &entities->starts[text];
    return index < from[1].entity - from->entity ? &entities->items[from->entity + index] : NULL;
}

const char *ls_entities_word_tag(const ls_entities *entities, size_t text, size_t word) {
    if (text >= entities->text_count)
        return NULL;
    const start *from = &entities->starts[text];
    if (word >= from[1].word - from->word)
        return NULL;
    int32_t id = entities->tags[from->word + word];
    return id < 0 ? "O" : entities->model->labels[id];
}
