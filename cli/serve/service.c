#include "serve/service.h"

#include "data/datasets.h"
#include "message.h"
#include "serve/token_ids.h"

#include <stdlib.h>
#include <string.h>

static const endpoint *const endpoints[ENDPOINT_COUNT] = {&embeddings_endpoint, &rerank_endpoint,
                                                          &predict_endpoint};

const endpoint *endpoint_at(const char *path) {
    for (size_t i = 0; i < ENDPOINT_COUNT; i++) {
        if (strcmp(endpoints[i]->path, path) == 0)
            return endpoints[i];
        for (const char *const *other = endpoints[i]->other_paths; other && *other; other++)
            if (strcmp(*other, path) == 0)
                return endpoints[i];
    }
    return NULL;
}

const char *service_why_unavailable(const service *served, const endpoint *which) {
    for (size_t i = 0; i < ENDPOINT_COUNT; i++)
        if (endpoints[i] == which)
            return served->why_unavailable[i].data;
    return NULL;
}

/* The endpoint of the model's own task has to work. The others are served if they can be. */
static void prepare_endpoints(service *served) {
    const endpoint *own = served->kind == TASK_EMBED ? &embeddings_endpoint : &predict_endpoint;
    for (size_t i = 0; i < ENDPOINT_COUNT; i++) {
        ls_status status = endpoints[i]->prepare(served);
        if (endpoints[i] == own)
            check(status);
        else if (status != LS_OK)
            buffer_add_string(&served->why_unavailable[i], ls_last_error());
    }
}

service *service_open(const settings *given) {
    service *served = allocate(1, sizeof *served);
    served->given = given;
    served->current = *given;
    served->flow.given = &served->current;
    served->engine = runner_open(given);
    served->kind = task_of(served->engine.model);
    if (served->kind == TASK_IMAGE)
        fail(EXIT_BAD_INPUT, "the model %s reads images, and serve takes only texts", given->model);
    refuse_flag_for(served->kind, "--prompt-name", given->text.prompt_name, served->kind == TASK_EMBED);
    refuse_flag_for(served->kind, "--max-new-tokens", given->generate.max_new_tokens,
                    served->kind == TASK_SEQ2SEQ);
    served->training = adopt_trained_prompt(&served->current, served->engine.model);
    json_t *columns = training_columns(given->model);
    served->trained_on_pairs = json_object_get(columns, role_name(ROLE_PAIR));
    json_decref(columns);
    served->embedding_size = ls_model_embedding_size(served->engine.model);
    served->block = answers_create(&served->flow, &served->engine);
    add_printable_json(&served->name, given->model);
    prepare_endpoints(served);
    return served;
}

void service_close(service *served) {
    for (size_t i = 0; i < ENDPOINT_COUNT; i++)
        buffer_free(&served->why_unavailable[i]);
    buffer_free(&served->name);
    answers_free(&served->block);
    free(served->embeddings);
    ls_tokenizer_free(served->tokenizer);
    json_decref(served->training);
    runner_close(&served->engine, served->given);
    free(served);
}

bool service_read(const service *served, request *asked, const buffer *body) {
    size_t max_inputs = (size_t)served->given->serve.max_inputs;
    return request_parse(asked, body, asked->endpoint->fields, max_inputs) &&
           (!asked->endpoint->takes_token_ids || spell_out_token_ids(asked, served->tokenizer)) &&
           request_read_input(asked, asked->endpoint->fields[0], max_inputs) &&
           asked->endpoint->read(served, asked);
}

size_t next_input_count(const request *asked) {
    size_t left = asked->count - asked->done;
    return left < BLOCK_ROWS ? left : BLOCK_ROWS;
}

static void add_inputs(service *served, const request *asked, size_t count) {
    stream *flow = &served->flow;
    flow->in.columns[ROLE_PAIR].count = asked->pairs != NULL;
    for (size_t i = asked->done; i < asked->done + count; i++, flow->count++) {
        flow->texts[flow->count] = asked->texts[i];
        flow->pairs[flow->count] = asked->pairs ? asked->pairs[i] : (ls_text){"", 0};
    }
}

static bool is_inputs_fault(ls_status status) {
    return status == LS_ERR_ARGUMENT || status == LS_ERR_FORMAT || status == LS_ERR_UNSUPPORTED ||
           status == LS_ERR_BAD_ROW;
}

/* If the batch has failed, each input runs again alone. That gives the same bits, and finds the one at fault.
 */
static void take_results(service *served, request *asked, size_t first_row, size_t count, bool batch_failed) {
    for (size_t i = 0; i < count; i++, asked->done++) {
        ls_status status = LS_OK;
        if (batch_failed) {
            served->flow.count = 0;
            add_inputs(served, asked, 1);
            status = asked->endpoint->compute(served);
        }
        if (status == LS_OK)
            status = asked->endpoint->add_result(served, batch_failed ? 0 : first_row + i, asked);
        if (status != LS_OK) {
            const char *field = asked->endpoint->fields[0];
            refuse(&asked->reply, is_inputs_fault(status) ? HTTP_BAD_REQUEST : HTTP_SERVER_ERROR, field,
                   "%s[%zu]: %s", field, asked->done, ls_last_error());
            return;
        }
    }
    if (asked->done == asked->count) {
        asked->endpoint->finish(served, asked);
        asked->reply.status = HTTP_OK;
    }
}

void service_answer(service *served, request *const *batch, size_t count) {
    served->flow.count = 0;
    for (size_t i = 0; i < count; i++)
        add_inputs(served, batch[i], next_input_count(batch[i]));
    bool failed = batch[0]->endpoint->compute(served) != LS_OK;
    for (size_t i = 0, row = 0; i < count; i++) {
        size_t inputs = next_input_count(batch[i]);
        take_results(served, batch[i], row, inputs, failed);
        row += inputs;
    }
}
