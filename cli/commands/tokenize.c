#include "commands/commands.h"
#include "decimal.h"
#include "message.h"
#include "models.h"
#include "stream.h"

static void write_number(output *out, const char *before, uint64_t number) {
    char digits[DECIMAL_SIZE];
    buffer_add_string(&out->pending, before);
    buffer_add(&out->pending, digits, decimal_from_integer(digits, number));
    output_flush_if_full(out);
}

static void write_record(output *out, const ls_encoding *encoding, bool with_offsets) {
    const int32_t *ids = ls_encoding_ids(encoding);
    const ls_text_span *offsets = ls_encoding_char_offsets(encoding);
    size_t count = ls_encoding_length(encoding);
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
    stream flow = {0};
    output_open(&flow.out, given->out, given->file);
    stream_open_input(&flow, given, (input_request){.takes_pairs = given->pair_columns.count});

    ls_hub_options hub = given->hub;
    hub.tokenizer_only = true;
    ls_tokenizer *tokenizer;
    check(ls_tokenizer_load(&tokenizer, find_model(given->model, hub).path));

    ls_encoding *encoding;
    check(ls_encoding_create(&encoding, tokenizer, NULL));
    while (stream_next(&flow))
        for (size_t row = 0; row < flow.count; row++) {
            check(given->pair_columns.count ? ls_encoding_set_pair(encoding, flow.texts[row], flow.pairs[row])
                                            : ls_encoding_set_text(encoding, flow.texts[row]));
            write_record(&flow.out, encoding, given->offsets);
        }
    stream_close(&flow);
    ls_encoding_free(encoding);
    ls_tokenizer_free(tokenizer);
}

static const flag output_flags[] = {
    {"--out", "X.jsonl", FLAG_NAME, SETTING(out), .help = "where to write", .otherwise = "standard output"},
    {"--offsets", NULL, FLAG_SWITCH, SETTING(offsets), .help = "add each token's [start, end] in characters"},
    {0},
};

static const flag_section sections[] = {
    {"Model", {model_flags, hub_flags}},
    {"Input", {input_flags, pair_flags}},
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
