/* A request for the model: its inputs and options, from a body of JSON, and its reply so far. */
#ifndef CLI_SERVE_REQUEST_H
#define CLI_SERVE_REQUEST_H

#include "predict/answers.h"
#include "serve/reply.h"

typedef struct request {
    const struct endpoint *endpoint;
    json_t *fields;         /* the body, which owns the bytes of the texts */
    ls_text *texts, *pairs; /* [count]; `pairs` is NULL if there are none */
    size_t count, done;     /* inputs, and those that have been answered */

    int32_t top_k;    /* 0 unless it is given */
    double threshold; /* LS_AUTO unless it is given */
    bool as_base64, with_documents;

    size_t tokens; /* in the inputs that have been embedded */
    choice *hits;  /* [count], for reranking */
    reply reply;
    struct request *next; /* in the queue */
} request;

/* Each of these returns false once it has refused the request. A field that is null counts as absent. */

/* `known` names the fields that the body may have besides "model", and ends with NULL. */
bool request_parse(request *asked, const buffer *body, const char *const *known, size_t max_inputs);

/* The field `name`, a string or a list of them, becomes `texts`. */
bool request_read_input(request *asked, const char *name, size_t max_inputs);

/* The field "pair", if it is there, likewise becomes `pairs`. */
bool request_read_pairs(request *asked);

/* These leave *value alone if the field is absent. */
bool request_read_string(request *asked, const char *name, ls_text *value);
bool request_read_count(request *asked, const char *name, int32_t *value);
bool request_read_switch(request *asked, const char *name, bool *value);

/* NULL if it is absent. */
const json_t *request_field(const request *asked, const char *name);

void request_release(request *asked);

#endif
