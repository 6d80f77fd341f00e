#include "commands/commands.h"
#include "message.h"
#include "models.h"
#include "stream.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct hit {
    uint64_t index;
    float logit;
    char *kept; /* its kept fields as JSON, or NULL */
} hit;

/* The best `wanted` hits so far, among at most twice as many. */
typedef struct shortlist {
    hit *hits;
    size_t count, capacity, wanted;
} shortlist;

static int better_first(const void *left, const void *right) {
    const hit *a = left, *b = right;
    if (a->logit != b->logit)
        return a->logit > b->logit ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static void sort_and_trim(shortlist *list) {
    if (list->count)
        qsort(list->hits, list->count, sizeof *list->hits, better_first);
    while (list->count > list->wanted)
        free(list->hits[--list->count].kept);
}

static void add_hit(shortlist *list, const stream *flow, size_t row, float logit) {
    if (list->count / 2 >= list->wanted)
        sort_and_trim(list);
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 16;
        list->hits = must_have(realloc(list->hits, list->capacity * sizeof *list->hits));
    }
    buffer kept = {0};
    kept_columns_add_json(&flow->kept, stream_kept_fields(flow, row), &kept);
    list->hits[list->count++] = (hit){flow->rows + row, logit, kept.data};
}

static void write_and_free(shortlist *list, output *out) {
    for (size_t i = 0; i < list->count; i++) {
        hit *each = &list->hits[i];
        buffer_printf(&out->pending, "{%s\"index\": %" PRIu64 ", \"logit\": ", each->kept ? each->kept : "",
                      each->index);
        buffer_add_float(&out->pending, each->logit);
        buffer_add_string(&out->pending, "}\n");
        output_flush_if_full(out);
        free(each->kept);
    }
    free(list->hits);
}

static ls_text read_query(const char *argument) {
    json_t *valid = json_string(argument);
    ls_text query = {argument, json_string_length(valid)};
    if (is_blank(query))
        fail(EXIT_BAD_INPUT, "--query %s", valid ? "cannot be empty" : "must be UTF-8");
    json_decref(valid);
    return query;
}

/* What was the second text in training is now the only one. */
static json_t *passage_columns(const char *folder) {
    json_t *trained = training_columns(folder), *names = json_object_get(trained, role_name(ROLE_PAIR));
    json_t *columns = names ? must_have(json_pack("{sO}", role_name(ROLE_TEXT), names)) : NULL;
    json_decref(trained);
    return columns;
}

static void rerank(const settings *given) {
    output_format_of(given->out, FORMAT_JSONL);
    ls_text query = read_query(given->query);
    stream flow;
    stream_open(&flow, given, passage_columns(given->model));
    kept_columns_choose(&flow.kept, &flow.in, &given->kept_columns,
                        must_have(json_pack("[ss]", "index", "logit")));
    runner engine = runner_open(given);
    float logits[BLOCK_ROWS];
    check(ls_rerank(engine.context, query, flow.texts, 0, &given->text, logits));

    shortlist list = {.wanted = given->top_k ? (size_t)given->top_k : SIZE_MAX};
    while (stream_next(&flow)) {
        check(ls_rerank(engine.context, query, flow.texts, flow.count, &given->text, logits));
        for (size_t row = 0; row < flow.count; row++)
            add_hit(&list, &flow, row, logits[row]);
    }
    sort_and_trim(&list);
    flow.rows = list.count; /* as written */
    write_and_free(&list, &flow.out);
    stream_close(&flow);
    runner_close(&engine, given);
}

static const flag query_flags[] = {
    {"--query", "TEXT", FLAG_NAME, SETTING(query), .required = true,
     .help = "what the passages should answer"},
    {0},
};

static const flag output_flags[] = {
    {"--out", "X.jsonl", FLAG_NAME, SETTING(out), .help = "where to write", .otherwise = "standard output"},
    {"--top-k", "N", FLAG_INT32, SETTING(top_k), .least = 1, .help = "give only the N best",
     .otherwise = "all"},
    KEEP_COLUMNS_FLAG,
    {0},
};

static const flag_section sections[] = {
    {"Model", {model_flags, hub_flags, inference_flags}},
    {"Input", {query_flags, input_flags}},
    {"Output", {output_flags, message_flags}},
    {LAYOUT_HEADING, {layout_flags, inference_layout_flags, pipeline_flags}},
    {0},
};

const command rerank_command = {
    .name = "rerank",
    .summary = "sort passages by how well they answer a query",
    .usage = "--model M --query TEXT FILE",
    .description = "Scores each record beside the query with a cross-encoder, and prints {\"index\": ..., "
                   "\"logit\": ...}, best first. The index counts records from 0, and ties keep their order.",
    .examples = "  lockstep rerank --model cross-encoder/ms-marco-MiniLM-L6-v2 passages.csv \\\n"
                "      --query 'How do I reset my PIN?' --top-k 5 --keep-columns id\n",
    .operand = FILE_OPERAND,
    .sections = sections,
    .run = rerank,
};
