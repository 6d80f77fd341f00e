/* Sequence to sequence: the text that the model writes. */
#include "csv.h"
#include "message.h"
#include "predict/answers.h"

/* The rows that have text, each after the prompt. */
typedef struct sources {
    ls_text texts[BLOCK_ROWS];
    buffer *results[BLOCK_ROWS];
    size_t count;
    bool *warned;
} sources;

static ls_status keep_finished(void *user, const ls_continuation *continuation) {
    const sources *asked = user;
    if (continuation->ending != LS_ENDING_NONE)
        buffer_add(asked->results[continuation->index], continuation->text.data, continuation->text.size);
    if (continuation->ending == LS_ENDING_MODEL_LIMIT && !*asked->warned) {
        warning("a text had not ended after %zu tokens; it is cut there, as any others will be "
                "(--max-new-tokens)",
                continuation->id_count);
        *asked->warned = true;
    }
    return LS_OK;
}

static ls_status write_texts(answers *block) {
    const stream *flow = block->flow;
    const settings *given = flow->given;
    const char *prompt = given->text.prompt ? given->text.prompt : "";
    if (!block->written)
        block->written = allocate(BLOCK_ROWS, sizeof *block->written);
    sources asked = {.warned = &block->warned_of_cut};
    buffer bytes = {0};
    for (size_t row = 0; row < flow->count; row++) {
        block->written[row].size = 0;
        if (!has_text(block, row))
            continue;
        size_t start = bytes.size;
        buffer_add_string(&bytes, prompt);
        buffer_add(&bytes, flow->texts[row].data, flow->texts[row].size);
        asked.texts[asked.count].size = bytes.size - start;
        asked.results[asked.count++] = &block->written[row];
    }
    for (size_t i = 0, at = 0; i < asked.count; at += asked.texts[i++].size)
        asked.texts[i].data = bytes.data + at; /* now that the bytes have stopped moving */

    ls_generate_options options;
    ls_generate_options_init(&options, sizeof options);
    options.max_length =
        given->text.max_length ? given->text.max_length : (int32_t)ls_model_max_length(block->model);
    options.max_new_tokens = given->generate.max_new_tokens;
    options.precision = given->text.precision;
    ls_status status = ls_generate(block->context, asked.texts, asked.count, &options, keep_finished, &asked);
    buffer_free(&bytes);
    return status;
}

static json_t *text_names(const answers *block, bool as_csv) {
    (void)block;
    (void)as_csv;
    return must_have(json_pack("[s]", "text"));
}

static void add_json_text(answers *block, size_t row, buffer *line) {
    const buffer *text = &block->written[row];
    buffer_add_string(line, "\"text\": ");
    buffer_add_json(line, has_text(block, row) ? json_stringn(text->data, text->size) : json_null());
}

static void add_csv_text(answers *block, size_t row, buffer *line) {
    if (block->written[row].size)
        csv_add_text(line, (ls_text){block->written[row].data, block->written[row].size});
}

const answer_kind text_answers = {write_texts, text_names, add_json_text, add_csv_text};
