/* The inside of a loaded model. */
#ifndef LS_MODELS_MODEL_H
#define LS_MODELS_MODEL_H

#include "core/warnings.h"
#include "formats/image/preprocessor.h"
#include "graph/precision.h"
#include "models/generation.h"
#include "models/heads.h"
#include "models/sentence.h"
#include "runtime/weights.h"
#include "text/tokenizer.h"

#include <lockstep/model.h>
#include <pthread.h>

enum {
    LS_MAX_LABELS = 1 << 17
};

/* A parameter's parts in the checkpoint. */
typedef struct ls_stored_parameter {
    const ls_stored_tensor *parts[LS_MAX_PARTS];
} ls_stored_parameter;

typedef struct ls_cached_weights {
    ls_weights weights;
    ls_float_type precision;
    int gpu; /* -1 in the host's memory */
    struct ls_cached_weights *next;
} ls_cached_weights;

/* The weights that all contexts share, in each precision and memory, loaded by the first that needs them. */
typedef struct ls_weight_cache {
    pthread_mutex_t lock;
    ls_cached_weights *first;
} ls_weight_cache;

struct ls_model {
    char *folder, *absolute_folder; /* as given, for messages; and for reading later */
    char *config_name;
    json_t *config;
    const ls_architecture *architecture;
    ls_tokenizer *tokenizer;          /* NULL unless it reads texts */
    ls_tokenizer *lowering_tokenizer; /* for embeddings, if the folder asks for one */
    char *tokenizer_folder;           /* absolute; NULL if there is none, and then */
    json_t *tokenizer_files;          /* has the built-in tokenizer's, by name */
    ls_safetensors *tensors;          /* NULL for a bare configuration */
    size_t max_length;
    ls_generation_config generation; /* of an architecture that has a next_token head */
    ls_preprocessor preprocessor;    /* of an image model */
    ls_warnings warnings;

    ls_graph graph; /* the encoder, then the embedding, then the head if there is one */
    ls_stored_parameter *stored;
    ls_parameter *read_only; /* the graph's parameters, marked for inference */
    ls_encoder encoder;
    ls_sentence sentence;
    ls_head head;
    const char **labels;
    size_t label_count;
    json_t *label_names;     /* owns the labels */
    char *why_no_embedding;  /* a whole message */
    const char *why_no_head; /* completes "the model ..."; NULL if it has a head with labels */
    ls_weight_cache *cache;
    struct ls_own_model *own; /* NULL unless a user defined it */
};

/* The model's graph for inference. It borrows the nodes and parameters, and is not to be released. */
static inline ls_graph ls_model_graph(const ls_model *model, ls_float_type precision) {
    ls_graph graph = model->graph;
    graph.precision = precision;
    graph.parameters = model->read_only;
    return graph;
}

LS_NODISCARD ls_status ls_model_weights(const ls_model *model, ls_device *device, ls_float_type precision,
                                        const ls_weights **weights);

/* Finds a parameter in `tensors`, under its own or an older name, and checks its shape.
 * A part that is absent is LS_ERR_NOT_FOUND. */
LS_NODISCARD ls_status ls_model_find(const ls_model *model, const ls_safetensors *tensors,
                                     const ls_parameter *parameter, ls_stored_parameter *stored);

/* The type that all its parts are stored in, or else f32. */
ls_float_type ls_stored_type(const ls_stored_parameter *stored);

LS_NODISCARD ls_status ls_stored_read(const ls_stored_parameter *stored, float *values);

/* Keyed by name, so a tensor's fresh values do not depend on what else is new. */
ls_random_key ls_tensor_key(uint64_t seed, const char *name);

/* Initialises parameter `index` of a graph that was built from this model. */
void ls_model_fresh_values(const ls_model *model, const ls_graph *graph, size_t index, uint64_t seed,
                           float *values);

/* The first step of making any model, where `folder` may be NULL; and the one that follows its graph. */
LS_NODISCARD ls_status ls_model_place(ls_model *model, const char *folder, const char *config_name);
LS_NODISCARD ls_status ls_model_bind_parameters(ls_model *model);

/* Two steps of loading. The first comes before a bare configuration's graph is built; `given` may be NULL. */
LS_NODISCARD ls_status ls_model_choose_tokenizer(ls_model *model, const char *given);
LS_NODISCARD ls_status ls_model_fit_tokenizer(ls_model *model);

/* One of the tokenizer's JSON files, as it is to be saved, or NULL if it has no such file. The caller owns
 * it. */
LS_NODISCARD ls_status ls_model_tokenizer_json(json_t **out, const ls_model *model, const char *name);

/* Checks a maximum length that was asked for, or gives the model's own for 0. */
LS_NODISCARD ls_status ls_model_choose_length(const ls_model *model, int32_t asked, size_t *max_length);

#endif
