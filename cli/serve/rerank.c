/* /rerank, with the fields of Cohere's API. */
#include "serve/service.h"

#include <inttypes.h>

static ls_status prepare_rerank(service *served) {
    return ls_rerank(served->engine.context, (ls_text){"", 0}, NULL, 0, &served->given->text, NULL);
}

static bool read_rerank(const service *served, request *asked) {
    ls_text query = {0};
    if (!request_read_string(asked, "query", &query) || !request_read_count(asked, "top_n", &asked->top_k) ||
        !request_read_switch(asked, "return_documents", &asked->with_documents))
        return false;
    if (is_blank(query))
        return refuse(&asked->reply, HTTP_BAD_REQUEST, "query", "query is needed, and cannot be empty");
    uint64_t max_body = served->given->serve.max_body;
    if (asked->count > max_body / query.size) /* it is tokenized with each of them */
        return refuse(&asked->reply, HTTP_TOO_LARGE, "query",
                      "the query, counted once for each document, is larger than %" PRIu64
                      " bytes (--max-body)",
                      max_body);
    asked->pairs = asked->texts;
    asked->texts = allocate(asked->count, sizeof *asked->texts);
    for (size_t i = 0; i < asked->count; i++)
        asked->texts[i] = query;
    asked->hits = allocate(asked->count, sizeof *asked->hits);
    return true;
}

/* A cross-encoder's value for a pair is its logit. So, unlike ls_rerank(), a batch can hold several queries.
 */
static ls_status compute_logits(service *served) {
    return compute_outputs(&served->block);
}

static ls_status add_hit(service *served, size_t row, request *asked) {
    asked->hits[asked->done] = (choice){asked->done, served->block.outputs[row]};
    return LS_OK;
}

static void finish_rerank(const service *served, request *asked) {
    (void)served;
    buffer *body = &asked->reply.body;
    sort_choices(asked->hits, asked->count);
    buffer_add_string(body, "{\"results\": [");
    for (size_t i = 0; i < asked->count && (!asked->top_k || i < (size_t)asked->top_k); i++) {
        buffer_printf(body, "%s{\"index\": %zu, \"logit\": ", i ? ", " : "", asked->hits[i].id);
        buffer_add_float(body, asked->hits[i].score);
        buffer_add_string(body, ", \"relevance_score\": ");
        buffer_add_float(body, asked->hits[i].score);
        if (asked->with_documents) {
            ls_text text = asked->pairs[asked->hits[i].id];
            buffer_add_string(body, ", \"document\": ");
            buffer_add_json(body, must_have(json_pack("{ss%}", "text", text.data, text.size)));
        }
        buffer_add_string(body, "}");
    }
    buffer_add_string(body, "]}\n");
}

const endpoint rerank_endpoint = {
    .path = "/rerank",
    .other_paths = (const char *const[]){"/v1/rerank", "/v2/rerank", NULL},
    .fields = (const char *const[]){"documents", "query", "top_n", "return_documents", NULL},
    .prepare = prepare_rerank,
    .read = read_rerank,
    .compute = compute_logits,
    .add_result = add_hit,
    .finish = finish_rerank,
};
