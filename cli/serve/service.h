/* The model behind the server, and the endpoints that use it. */
#ifndef CLI_SERVE_SERVICE_H
#define CLI_SERVE_SERVICE_H

#include "serve/request.h"

enum {
    ENDPOINT_COUNT = 3
};

typedef struct service {
    /* These never change, so any thread may read them. */
    const settings *given;
    task kind;
    bool trained_on_pairs;
    size_t embedding_size;
    ls_tokenizer *tokenizer;                /* NULL unless embeddings are served */
    buffer name;                            /* of the model, as a JSON string */
    buffer why_unavailable[ENDPOINT_COUNT]; /* empty if the model can serve that endpoint */

    /* The rest belongs to the thread that runs the model. */
    runner engine;
    settings current; /* `given`, with the options of the request that is being answered */
    stream flow;      /* only its block of texts and pairs */
    answers block;
    float *embeddings; /* [BLOCK_ROWS, embedding_size] */
    json_t *training;  /* owns the prompt of a seq2seq model */
} service;

typedef struct endpoint {
    const char *path;
    const char *const *other_paths; /* NULL, or a list that ends with NULL */
    const char *const *fields;      /* ends with NULL. The first has the texts */
    bool takes_token_ids;
    /* Readies the service. If that fails, the model or the flags do not suit this endpoint. */
    ls_status (*prepare)(service *served);
    /* Reads the fields, and starts the reply's body. Returns false once it has refused the request. */
    bool (*read)(const service *served, request *asked);
    /* Runs the block. */
    ls_status (*compute)(service *served);
    /* The block's `row` is the request's next input. */
    ls_status (*add_result)(service *served, size_t row, request *asked);
    /* Completes the reply's body. */
    void (*finish)(const service *served, request *asked);
} endpoint;

extern const endpoint embeddings_endpoint, rerank_endpoint, predict_endpoint;

/* Loads the model. Ends the command if the flags do not suit it. Keeps `given`. */
service *service_open(const settings *given);
void service_close(service *served);

/* NULL if there is none at `path`. */
const endpoint *endpoint_at(const char *path);

/* NULL if the model can serve it. */
const char *service_why_unavailable(const service *served, const endpoint *which);

/* Fills in a request whose `endpoint` is set. Returns false once it has refused it. */
bool service_read(const service *served, request *asked, const buffer *body);

/* How many of its inputs a request brings to its next batch. */
size_t next_input_count(const request *asked);

/* Answers the next inputs of each request in one pass. They have the same endpoint, all or none have pairs,
 * and together they bring at most BLOCK_ROWS. A request that this completes, or that fails, gets its status.
 */
void service_answer(service *served, request *const *batch, size_t count);

#endif
