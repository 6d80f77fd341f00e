/* /predict: the lines of `lockstep predict`, in a list. */
#include "serve/service.h"

/* For a model that only makes embeddings, the library says what it lacks. */
static ls_status compute_answers(service *served) {
    const answer_kind *kind = answer_kind_of(served->kind);
    return (kind ? kind->compute : compute_outputs)(&served->block);
}

static bool check_applies(const service *served, request *asked, const char *name, bool applies) {
    return applies || !request_field(asked, name) ||
           refuse(&asked->reply, HTTP_BAD_REQUEST, name, "the model is for the task %s, which takes no %s",
                  task_name(served->kind), name);
}

static bool check_pair(const service *served, request *asked) {
    bool applies = served->kind != TASK_TAG && !task_writes_text(served->kind);
    if (applies && served->trained_on_pairs && !request_field(asked, "pair"))
        return refuse(&asked->reply, HTTP_BAD_REQUEST, "pair",
                      "the model was trained on pairs of texts; give the second of each in pair");
    return check_applies(served, asked, "pair", applies);
}

static bool read_threshold(request *asked) {
    const json_t *field = request_field(asked, "threshold");
    asked->threshold = field ? json_number_value(field) : LS_AUTO;
    return !field || (json_is_number(field) && asked->threshold >= 0 && asked->threshold <= 1) ||
           refuse(&asked->reply, HTTP_BAD_REQUEST, "threshold",
                  "threshold must be a probability, from 0 to 1");
}

static bool read_predict(const service *served, request *asked) {
    task kind = served->kind;
    buffer_add_string(&asked->reply.body, "{\"results\": [");
    return check_pair(served, asked) && check_applies(served, asked, "top_k", task_takes_top_k(kind)) &&
           check_applies(served, asked, "threshold", kind == TASK_MULTI_LABEL) && request_read_pairs(asked) &&
           request_read_count(asked, "top_k", &asked->top_k) && read_threshold(asked);
}

static ls_status add_answer(service *served, size_t row, request *asked) {
    served->current.top_k = asked->top_k;
    served->current.threshold = asked->threshold;
    buffer_add_string(&asked->reply.body, asked->done ? ", {" : "{");
    answer_kind_of(served->kind)->add_json(&served->block, row, &asked->reply.body);
    buffer_add_string(&asked->reply.body, "}");
    return LS_OK;
}

static void finish_predict(const service *served, request *asked) {
    (void)served;
    buffer_add_string(&asked->reply.body, "]}\n");
}

const endpoint predict_endpoint = {
    .path = "/predict",
    .fields = (const char *const[]){"input", "pair", "top_k", "threshold", NULL},
    .prepare = compute_answers, /* of no rows */
    .read = read_predict,
    .compute = compute_answers,
    .add_result = add_answer,
    .finish = finish_predict,
};
