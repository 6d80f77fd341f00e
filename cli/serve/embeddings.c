/* /v1/embeddings, as OpenAI's API has it. */
#include "serve/service.h"

#include <resolv.h>
#include <stdlib.h>
#include <string.h>

static ls_status compute_embeddings(service *served) {
    return ls_embed(served->engine.context, served->flow.texts, served->flow.count, &served->given->text,
                    served->embeddings);
}

static ls_status prepare_embeddings(service *served) {
    ls_status status = compute_embeddings(served); /* of no rows */
    if (status != LS_OK)
        return status;
    served->embeddings = allocate(BLOCK_ROWS * served->embedding_size, sizeof *served->embeddings);
    return ls_tokenizer_load(&served->tokenizer, served->engine.folder.path);
}

static bool is_word(ls_text text, const char *word) {
    return text.size == strlen(word) && memcmp(text.data, word, text.size) == 0;
}

static bool read_embeddings(const service *served, request *asked) {
    ls_text format = {"float", strlen("float")};
    int32_t dimensions = (int32_t)served->embedding_size;
    if (!request_read_string(asked, "encoding_format", &format) ||
        !request_read_count(asked, "dimensions", &dimensions) ||
        !request_read_string(asked, "user", &(ls_text){0}))
        return false;
    if (!asked->count)
        return refuse(&asked->reply, HTTP_BAD_REQUEST, "input", "input cannot be an empty list");
    asked->as_base64 = is_word(format, "base64");
    if (!asked->as_base64 && !is_word(format, "float"))
        return refuse(&asked->reply, HTTP_BAD_REQUEST, "encoding_format",
                      "encoding_format must be float or base64");
    if ((size_t)dimensions != served->embedding_size)
        return refuse(&asked->reply, HTTP_BAD_REQUEST, "dimensions",
                      "the model's embeddings have %zu dimensions, and no other number is served",
                      served->embedding_size);
    buffer_add_string(&asked->reply.body, "{\"object\": \"list\", \"data\": [");
    return true;
}

static void add_base64_string(buffer *out, const unsigned char *bytes, size_t size) {
    size_t room = (size + 2) / 3 * 4 + 1;
    char *text = allocate(room, 1);
    b64_ntop(bytes, size, text, room);
    buffer_printf(out, "\"%s\"", text);
    free(text);
}

static ls_status add_embedding(service *served, size_t row, request *asked) {
    size_t tokens, limit = runner_max_length(&served->engine, served->given);
    ls_status status = ls_tokenizer_encode(served->tokenizer, served->flow.texts[row], NULL, 0, &tokens);
    if (status != LS_OK)
        return status;
    asked->tokens += tokens < limit ? tokens : limit;

    buffer *body = &asked->reply.body;
    const float *embedding = served->embeddings + row * served->embedding_size;
    buffer_printf(body,
                  "%s{\"object\": \"embedding\", \"index\": %zu, \"embedding\": ", asked->done ? ", " : "",
                  asked->done);
    if (asked->as_base64)
        add_base64_string(body, (const unsigned char *)embedding, served->embedding_size * sizeof *embedding);
    else
        buffer_add_floats(body, embedding, served->embedding_size);
    buffer_add_string(body, "}");
    return LS_OK;
}

static void finish_embeddings(const service *served, request *asked) {
    buffer_printf(&asked->reply.body,
                  "], \"model\": %s, \"usage\": {\"prompt_tokens\": %zu, \"total_tokens\": %zu}}\n",
                  served->name.data, asked->tokens, asked->tokens);
}

const endpoint embeddings_endpoint = {
    .path = "/v1/embeddings",
    .fields = (const char *const[]){"input", "encoding_format", "dimensions", "user", NULL},
    .takes_token_ids = true,
    .prepare = prepare_embeddings,
    .read = read_embeddings,
    .compute = compute_embeddings,
    .add_result = add_embedding,
    .finish = finish_embeddings,
};
