#include "commands/commands.h"
#include "decimal.h"
#include "message.h"
#include "models.h"
#include "stream.h"

#include <stdlib.h>

typedef struct token_ids {
    int32_t *items;
    size_t count, capacity;
} token_ids;

static void encode(const ls_tokenizer *tokenizer, ls_text text, token_ids *ids) {
    check(ls_tokenizer_encode(tokenizer, text, ids->items, ids->capacity, &ids->count));
    if (ids->count <= ids->capacity)
        return;
    ids->capacity = 2 * ids->count;
    ids->items = must_have(realloc(ids->items, ids->capacity * sizeof *ids->items));
    check(ls_tokenizer_encode(tokenizer, text, ids->items, ids->capacity, &ids->count));
}

static void write_ids(output *out, const token_ids *ids) {
    buffer_add_string(&out->pending, "{\"ids\": [");
    for (size_t i = 0; i < ids->count; i++) {
        char digits[DECIMAL_SIZE];
        if (i)
            buffer_add_string(&out->pending, ", ");
        buffer_add(&out->pending, digits, decimal_from_integer(digits, (uint64_t)ids->items[i]));
        output_flush_if_full(out);
    }
    buffer_add_string(&out->pending, "]}\n");
}

static void tokenize(const settings *given) {
    output_format_of(given->out, FORMAT_JSONL);
    stream flow;
    stream_open(&flow, given, NULL);

    ls_hub_options hub = given->hub;
    hub.tokenizer_only = true;
    ls_tokenizer *tokenizer;
    check(ls_tokenizer_load(&tokenizer, find_model(given->model, hub).path));

    token_ids ids = {.capacity = 1024};
    ids.items = allocate(ids.capacity, sizeof *ids.items);
    while (stream_next(&flow))
        for (size_t row = 0; row < flow.count; row++) {
            encode(tokenizer, flow.texts[row], &ids);
            write_ids(&flow.out, &ids);
        }
    stream_close(&flow);
    free(ids.items);
    ls_tokenizer_free(tokenizer);
}

static const flag output_flags[] = {
    {"--out", "X.jsonl", FLAG_NAME, SETTING(out), .help = "where to write", .otherwise = "standard output"},
    {0},
};

static const flag_section sections[] = {
    {"Model", {model_flags, hub_flags}},
    {"Input", {input_flags}},
    {"Output", {output_flags, message_flags}},
    {0},
};

const command tokenize_command = {
    .name = "tokenize",
    .summary = "turn texts into token ids",
    .usage = "--model M FILE",
    .description = "Prints {\"ids\": [...]} for each record, in order, with special tokens and uncut. The "
                   "model's weights are neither needed nor downloaded.",
    .examples = "  echo 'Hello, world' | lockstep tokenize --model model --format text -\n",
    .operand = FILE_OPERAND,
    .sections = sections,
    .run = tokenize,
};
