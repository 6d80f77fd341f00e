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

static void write_number(output *out, const char *before, uint64_t number) {
    char digits[DECIMAL_SIZE];
    buffer_add_string(&out->pending, before);
    buffer_add(&out->pending, digits, decimal_from_integer(digits, number));
    output_flush_if_full(out);
}

/* `offsets` is written only if `with_offsets`. */
static void write_record(output *out, const int32_t *ids, const ls_text_span *offsets, size_t count,
                         bool with_offsets) {
    buffer_add_string(&out->pending, "{\"ids\": [");
    for (size_t i = 0; i < count; i++)
        write_number(out, i ? ", " : "", (uint64_t)ids[i]);
    if (with_offsets)
        buffer_add_string(&out->pending, "], \"offsets\": [");
    for (size_t i = 0; with_offsets && i < count; i++) {
        write_number(out, i ? ", [" : "[", offsets[i].start);
        write_number(out, ", ", offsets[i].end);
        buffer_add_string(&out->pending, "]");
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
    ls_encoding *encoding;
    check(ls_encoding_create(&encoding, tokenizer, NULL));
    while (stream_next(&flow))
        for (size_t row = 0; row < flow.count; row++) {
            if (given->offsets) {
                check(ls_encoding_set_text(encoding, flow.texts[row]));
                write_record(&flow.out, ls_encoding_ids(encoding), ls_encoding_char_offsets(encoding),
                             ls_encoding_length(encoding), true);
            } else {
                encode(tokenizer, flow.texts[row], &ids);
                write_record(&flow.out, ids.items, NULL, ids.count, false);
            }
        }
    stream_close(&flow);
    ls_encoding_free(encoding);
    free(ids.items);
    ls_tokenizer_free(tokenizer);
}

static const flag output_flags[] = {
    {"--out", "X.jsonl", FLAG_NAME, SETTING(out), .help = "where to write", .otherwise = "standard output"},
    {"--offsets", NULL, FLAG_SWITCH, SETTING(offsets), .help = "add each token's [start, end] in characters"},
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
