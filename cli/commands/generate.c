#include "commands/commands.h"
#include "data/datasets.h"
#include "job.h"
#include "message.h"
#include "team.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct session {
    const settings *given;
    ls_generate_options options;
    ls_text *stops;
    ls_context *context;
    output *out;
    bool to_terminal;

    /* The rest is for a file. */
    stream *flow;
    buffer prompts;
    buffer results[BLOCK_ROWS]; /* empty until the row has ended */
    size_t written;             /* of the block's rows */
    uint64_t tokens;
} session;

static void open_session(session *work, const settings *given, const runner *engine, output *out) {
    const string_list *stops = &given->generate.stops;
    work->given = given;
    work->stops = allocate(stops->count, sizeof *work->stops);
    for (size_t i = 0; i < stops->count; i++)
        work->stops[i] = (ls_text){stops->items[i], strlen(stops->items[i])};
    work->options = generate_options_of(given);
    work->options.stops = work->stops;
    work->options.stop_count = stops->count;
    work->context = engine->context;
    work->out = out;
    work->to_terminal = !team_ranks() && isatty(out->fd); /* mpirun poses as one, wherever it writes */
    check(ls_generate(work->context, NULL, 0, &work->options, NULL, NULL));

    ls_hub_options cached = given->hub;
    cached.offline = true;
    note_unapplied_settings(find_model(given->model, cached).path, &work->options);
}

static void close_session(session *work) {
    for (size_t row = 0; row < BLOCK_ROWS; row++)
        buffer_free(&work->results[row]);
    buffer_free(&work->prompts);
    free(work->stops);
}

/* A model can write anything. On a terminal, only its line breaks and tabs act; other controls are spelt out.
 */
static void add_text(const session *work, ls_text text) {
    buffer *pending = &work->out->pending, run = {0};
    if (!work->to_terminal) {
        buffer_add(pending, text.data, text.size);
        return;
    }
    buffer_add(&run, text.data, text.size);
    for (char *next = run.data; next < run.data + run.size; next++) {
        size_t size = strcspn(next, "\n\t");
        char after = next[size];
        next[size] = '\0';
        buffer_add_printable(pending, next);
        next += size;
        if (next < run.data + run.size)
            buffer_add_string(pending, after == '\n' ? "\n" : after == '\t' ? "\t" : "\\x00");
    }
    buffer_free(&run);
}

static const char *ending_name(ls_ending ending) {
    return ending == LS_ENDING_END_OF_TEXT   ? "end_of_text"
           : ending == LS_ENDING_STOP_STRING ? "stop_string"
           : ending == LS_ENDING_LENGTH      ? "length"
                                             : "model_limit";
}

/* The rest of a line that has its opening brace. */
static void add_fields(buffer *line, const ls_continuation *result) {
    buffer_add_string(line, "\"text\": ");
    buffer_add_json(line, json_stringn(result->text.data, result->text.size));
    buffer_printf(line, ", \"ending\": \"%s\", \"prompt_tokens\": %zu, \"ids\": [",
                  ending_name(result->ending), result->prompt_tokens);
    for (size_t i = 0; i < result->id_count; i++)
        buffer_printf(line, "%s%" PRId32, i ? ", " : "", result->ids[i]);
    buffer_add_string(line, "]}\n");
}

/* One prompt */

static ls_status print_piece(void *user, const ls_continuation *continuation) {
    session *work = user;
    bool ended = continuation->ending != LS_ENDING_NONE;
    if (!work->given->json) {
        add_text(work, continuation->piece);
        buffer_add_string(&work->out->pending, ended ? "\n" : "");
    } else if (ended) {
        buffer *line = &work->results[0];
        buffer_add_string(line, "{");
        add_fields(line, continuation);
        add_text(work, (ls_text){line->data, line->size});
    }
    output_flush(work->out);
    if (continuation->ending == LS_ENDING_MODEL_LIMIT)
        warning("the text ends here because the model has no more positions");
    return LS_OK;
}

static void generate_from_prompt(const settings *given) {
    if (given->out || given->resume || given->shard || given->kept_columns.count)
        fail(EXIT_BAD_INPUT, "--out, --resume, --shard and --keep-columns need a FILE of prompts");
    if (team_ranks())
        fail(EXIT_BAD_INPUT,
             "generate cannot share one prompt among ranks; give a FILE, or run it as one process");
    output out;
    output_open(&out, NULL, ""); /* there is no input to keep safe */
    runner engine = runner_open(given);
    session work = {0};
    open_session(&work, given, &engine, &out);
    ls_text prompt = {given->text.prompt, strlen(given->text.prompt)};
    if (ls_check_prompt(engine.context, prompt, &work.options) != LS_OK)
        fail(EXIT_BAD_INPUT, "--prompt: %s", ls_last_error());
    process_set_last_words(work.to_terminal ? "\n" : NULL);
    check(ls_generate(engine.context, &prompt, 1, &work.options, print_piece, &work));
    process_set_last_words(NULL);
    output_close(&out);
    close_session(&work);
    runner_close(&engine, given);
}

/* A file of prompts */

/* Returns its size. */
static size_t add_prompt(session *work, ls_text text) {
    size_t start = work->prompts.size;
    buffer_add_string(&work->prompts, work->given->text.prompt ? work->given->text.prompt : "");
    buffer_add(&work->prompts, text.data, text.size);
    return work->prompts.size - start;
}

static ls_status check_row(void *user, ls_text text) {
    session *work = user;
    work->prompts.size = 0;
    size_t size = add_prompt(work, text);
    return ls_check_prompt(work->context, (ls_text){work->prompts.data, size}, &work->options);
}

static void show_progress(const session *work) {
    stream *flow = work->flow;
    char detail[80];
    snprintf(detail, sizeof detail, "%" PRIu64 " rows, %.0f tokens/s", flow->rows + work->written,
             (double)work->tokens / progress_seconds(&flow->meter));
    progress_show(&flow->meter, "Done", -1, detail);
}

/* A result is written as soon as those before it have been. */
static ls_status collect(void *user, const ls_continuation *continuation) {
    session *work = user;
    stream *flow = work->flow;
    work->tokens++;
    if (progress_is_due(&flow->meter))
        show_progress(work);
    if (continuation->ending == LS_ENDING_NONE)
        return LS_OK;
    buffer *line = &work->results[continuation->index];
    buffer_add_string(line, "{");
    kept_columns_add_json(&flow->kept, stream_kept_fields(flow, continuation->index), line);
    add_fields(line, continuation);
    for (; work->written < flow->count && work->results[work->written].size; work->written++) {
        line = &work->results[work->written];
        add_text(work, (ls_text){line->data, line->size});
        line->size = 0;
    }
    output_flush(work->out);
    return LS_OK;
}

static void generate_block(session *work) {
    const stream *flow = work->flow;
    ls_text prompts[BLOCK_ROWS];
    work->prompts.size = work->written = 0;
    for (size_t row = 0; row < flow->count; row++)
        prompts[row].size = add_prompt(work, flow->texts[row]);
    for (size_t row = 0, at = 0; row < flow->count; at += prompts[row++].size)
        prompts[row].data = work->prompts.data + at; /* now that the bytes have stopped moving */
    check(ls_generate(work->context, prompts, flow->count, &work->options, collect, work));
}

static void generate_from_file(const settings *typed) {
    settings completed = *typed, *given = &completed;
    output_format_of(given->out, FORMAT_JSONL);
    job file;
    session work = {.flow = &file.flow};
    job_open(&file, generate_command.name, given);
    job_load_model(&file);
    json_t *run = adopt_trained_prompt(given, file.engine.model);
    job_open_input(&file, (input_request){.earlier = training_columns(given->model)});
    job_keep_columns(&file, must_have(json_pack("[ssss]", "text", "ending", "prompt_tokens", "ids")));
    open_session(&work, given, &file.engine, &file.flow.out);
    file.extra_recipe = generate_recipe(given, true);
    file.flow.check_text = check_row;
    file.flow.check_user = &work;
    job_start(&file);
    while (job_next(&file))
        generate_block(&work);
    job_close(&file);
    close_session(&work);
    json_decref(run);
}

static void generate(const settings *given) {
    if (!given->file && !given->text.prompt)
        fail(EXIT_BAD_INPUT, "give --prompt TEXT, or a FILE of prompts");
    if (given->generate.seed && generate_options_of(given).temperature == 0)
        warning("--seed changes nothing here: without --temperature, --top-k or --top-p, decoding is greedy");
    (given->file ? generate_from_file : generate_from_prompt)(given);
}

static const flag text_flags[] = {
    {"--prompt", "TEXT", FLAG_TEXT, SETTING(text.prompt),
     .help = "the text to continue; with a FILE, what comes before each of its texts"},
    {"--max-new-tokens", "N", FLAG_INT32, SETTING(generate.max_new_tokens), .least = 1,
     .help = "write at most this many tokens", .otherwise = "256"},
    {"--stop", "TEXT", FLAG_LIST, SETTING(generate.stops), .help = "end before this text; may be repeated"},
    {"--ignore-eos", NULL, FLAG_SWITCH, SETTING(generate.ignore_end_of_text),
     .help = "go on past the end-of-text token"},
    {"--max-length", "N", FLAG_INT32, SETTING(text.max_length), .least = 1,
     .help = "cut prompts to this many tokens", .otherwise = "refuse one that does not fit the model"},
    {"--precision", "P", FLAG_NAME, SETTING(text.precision),
     .help = "f32, bf16, f16 or int8: what weights and activations are rounded to", .otherwise = "f32"},
    {0},
};

static const flag sampling_flags[] = {
    {"--temperature", "T", FLAG_DOUBLE, SETTING(generate.temperature),
     .help = "divide the logits by this; 0 is greedy", .otherwise = "1 with --top-k or --top-p, else 0"},
    {"--top-k", "K", FLAG_INT32, SETTING(generate.top_k), .help = "then keep the K likeliest tokens",
     .otherwise = "0, all"},
    {"--top-p", "P", FLAG_DOUBLE, SETTING(generate.top_p),
     .help = "then keep the likeliest whose probabilities reach P", .otherwise = "1, all"},
    {"--seed", "N", FLAG_UINT64, SETTING(generate.seed), .help = "a prompt and a seed always give one text",
     .otherwise = "0"},
    {0},
};

static const flag output_flags[] = {
    {"--json", NULL, FLAG_SWITCH, SETTING(json), .help = "print one prompt's result as a FILE's would be"},
    {"--out", "X.jsonl", FLAG_NAME, SETTING(out), .help = "where to write a FILE's results",
     .otherwise = "standard output"},
    KEEP_COLUMNS_FLAG,
    {0},
};

static const flag cache_flags[] = {
    {"--max-memory", "SIZE", FLAG_BYTES, SETTING(layout.max_memory),
     .help = "run fewer prompts at once than let the KV cache pass this", .otherwise = "2G"},
    {"--no-cache", NULL, FLAG_SWITCH, SETTING(generate.no_cache),
     .help = "run the whole text again for each token"},
    {0},
};

static const flag_section sections[] = {
    {"Model", {model_flags, hub_flags}},
    {"Text", {text_flags}},
    {"Sampling", {sampling_flags}},
    {"Input", {input_flags}},
    {"Output", {output_flags, message_flags}},
    {JOB_HEADING, {job_flags}},
    {LAYOUT_HEADING, {layout_flags, inference_layout_flags, cache_flags}},
    {0},
};

const command generate_command = {
    .name = "generate",
    .summary = "continue or answer prompts",
    .usage = "--model M (--prompt TEXT | FILE)",
    .description =
        "Prints a prompt's continuation as it is written: greedily, unless asked to sample. For a "
        "FILE, prints {\"text\": ..., \"ending\": ..., \"prompt_tokens\": ..., \"ids\": [...]} for "
        "each record, in order.",
    .examples = "  lockstep generate --model distilbert/distilgpt2 --prompt 'Once upon a time'\n"
                "  lockstep generate --model model prompts.txt --top-p 0.9 --seed 1 \\\n"
                "      --stop . --out texts.jsonl\n",
    .operand = {"FILE", NULL, FLAG_NAME, SETTING(file), .help = INPUT_HELP},
    .sections = sections,
    .run = generate,
};
