/* Models of your own, made of lockstep's ops, and the numbers that they read. docs/graphs.md is the manual.
 */
#ifndef LOCKSTEP_GRAPH_H
#define LOCKSTEP_GRAPH_H

#include <lockstep/context.h>

LS_BEGIN_DECLS

/* A model while it is being defined. It serves one caller at a time. */
typedef struct ls_graph ls_graph;

/* A parameter of one graph, or a value that it computes: a row of floats for each token, or for each sample.
 * 0 is none. */
typedef uint64_t ls_tensor;

/* On success the caller releases *out with ls_graph_free(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_graph_create(ls_graph **out);

/* Accepts NULL. */
LS_API void ls_graph_free(ls_graph *graph);

/* The calls that return a tensor need no checking. The first to fail returns 0, as do all after it, and
 * ls_model_create() reports that failure. */

/* Parameters. Each is saved under its name, and is tied by using it more than once. */

/* [height, width], drawn from a normal distribution around 0. */
LS_API ls_tensor ls_graph_matrix(ls_graph *graph, const char *name, size_t height, size_t width,
                                 float deviation);

/* [width], all `value` at first. */
LS_API ls_tensor ls_graph_vector(ls_graph *graph, const char *name, size_t width, float value);

/* Inputs. A graph reads ids or features. */

/* For each token, the matrix's row that its id names; or that its position in the sample does, from 0. */
LS_API ls_tensor ls_graph_embed_ids(ls_graph *graph, ls_tensor table);
LS_API ls_tensor ls_graph_embed_positions(ls_graph *graph, ls_tensor table);

/* A sample's features, as one row or as a row for each token. */
LS_API ls_tensor ls_graph_features(ls_graph *graph, size_t width, bool per_token);

/* Ops on each row. */

/* x weight^T + bias.  weight: [outputs, x's width]; bias: [outputs], or 0 */
LS_API ls_tensor ls_graph_linear(ls_graph *graph, ls_tensor x, ls_tensor weight, ls_tensor bias);

/* a + b; and a's row followed by b's. Both have a row for each token, or both for each sample. */
LS_API ls_tensor ls_graph_add(ls_graph *graph, ls_tensor a, ls_tensor b);
LS_API ls_tensor ls_graph_join(ls_graph *graph, ls_tensor a, ls_tensor b);

LS_API ls_tensor ls_graph_scale(ls_graph *graph, ls_tensor x, float factor);

/* `activation` is "relu", "gelu", "gelu-tanh", "silu", "tanh" or "sigmoid". A gate multiplies the activation
 * of a row's first half by its second half. */
LS_API ls_tensor ls_graph_activate(ls_graph *graph, ls_tensor x, const char *activation);
LS_API ls_tensor ls_graph_gate(ls_graph *graph, ls_tensor x, const char *activation);

/* weight: [x's width]; bias: the same, or 0 */
LS_API ls_tensor ls_graph_layer_norm(ls_graph *graph, ls_tensor x, ls_tensor weight, ls_tensor bias,
                                     float epsilon);
LS_API ls_tensor ls_graph_rms_norm(ls_graph *graph, ls_tensor x, ls_tensor weight, float epsilon);

LS_API ls_tensor ls_graph_softmax(ls_graph *graph, ls_tensor x);

/* x / max(|x|, 1e-12) */
LS_API ls_tensor ls_graph_unit_length(ls_graph *graph, ls_tensor x);

/* It acts in training alone. */
LS_API ls_tensor ls_graph_dropout(ls_graph *graph, ls_tensor x, float rate);

/* Ops across a sample's tokens. A row of `qkv` is all the heads' queries, then their keys, then their values.
 */

/* Scaled dot-product attention. The result is a third as wide. `dropout` is the rate for its weights. */
LS_API ls_tensor ls_graph_attention(ls_graph *graph, ls_tensor qkv, size_t heads, bool causal, float dropout);

/* Rotary position embeddings on the queries and keys, as in Llama. `base` is usually 10,000. */
LS_API ls_tensor ls_graph_rotary(ls_graph *graph, ls_tensor qkv, size_t heads, float base);

/* One row for each sample. `mode` is "mean", "max", "first" or "last". */
LS_API ls_tensor ls_graph_pool(ls_graph *graph, ls_tensor x, const char *mode);

/* Losses, averaged over the batch's rows. The first reads labels. The others read targets, and average over a
 * row too. */
LS_API ls_tensor ls_graph_cross_entropy(ls_graph *graph, ls_tensor logits);
LS_API ls_tensor ls_graph_binary_cross_entropy(ls_graph *graph, ls_tensor logits);
LS_API ls_tensor ls_graph_squared_error(ls_graph *graph, ls_tensor x);

/* Makes a model of the task "graph", for trainers and contexts. It keeps nothing of `graph`. `loss` may be 0
 * in one that is only run. `folder` is one that a trainer saved, or any with a model.safetensors that has all
 * the parameters; if it is NULL, the model can only be trained, from fresh weights.
 * On success the caller releases *out with ls_model_free(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_model_create(ls_model **out, const ls_graph *graph, ls_tensor output,
                                              ls_tensor loss, const char *folder);

/* What such a model reads. An array that it does not read has a count of 0. */
typedef struct ls_sample {
    const int32_t *ids; /* one for each token */
    size_t id_count;
    const float *features; /* rows, end to end */
    size_t feature_count;
    const int32_t *labels; /* a class for each row of the logits; -1 leaves a token out of the loss */
    size_t label_count;
    const float *targets; /* one for each element of the loss's operand */
    size_t target_count;
} ls_sample;

/* Copies a sample into a data set that has no texts or images. It is checked against a model when the data
 * set is used; `line` places it in those messages. */
LS_API LS_NODISCARD ls_status ls_dataset_add_sample(ls_dataset *dataset, const ls_sample *sample,
                                                    uint64_t line);

/* As ls_predict(). It writes the rows of the model's output end to end, and `capacity` is how many floats
 * `outputs` has room for. Labels and targets are ignored. Of the options, only the precision applies. */
LS_API LS_NODISCARD ls_status ls_predict_samples(ls_context *context, const ls_sample *samples, size_t count,
                                                 const ls_inference_options *options, float *outputs,
                                                 size_t capacity);

LS_END_DECLS

#endif
