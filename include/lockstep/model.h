/* A Hugging Face model folder, loaded. */
#ifndef LOCKSTEP_MODEL_H
#define LOCKSTEP_MODEL_H

#include <lockstep/base.h>

LS_BEGIN_DECLS

/* Immutable: threads may share one. It must outlive the contexts and trainers made from it. */
typedef struct ls_model ls_model;

/* Opens a model folder and checks its configuration, tokenizer and tensor shapes against each other.
 * Weights are read on first use, so the files must not be rewritten in place while the model lives.
 * On success the caller releases *out with ls_model_free(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_model_load(ls_model **out, const char *folder);

/* Opens a config.json alone, for training from fresh weights. Nothing else can be done with such a model, and
 * any weights beside the file are ignored. Its tokenizer is that of `tokenizer_folder`; if that is NULL, the
 * one beside the file; and if there is none, a decoder gets one token for each byte, and one for the end of a
 * text if vocab_size leaves room. Ownership is as above. */
LS_API LS_NODISCARD ls_status ls_model_load_config(ls_model **out, const char *path,
                                                   const char *tokenizer_folder);

/* Accepts NULL. */
LS_API void ls_model_free(ls_model *model);

/* What the user should know about the folder, from index 0; NULL past the last. */
LS_API const char *ls_model_warning(const ls_model *model, size_t index);

/* The model_type of config.json, such as "bert". */
LS_API const char *ls_model_architecture(const ls_model *model);

/* What the model's head does: "classify", "multi-label", "regress", "tag" or "lm"; "embed" if it has no head.
 * An encoder-decoder's is "seq2seq", an image model's "image", and that of a model of your own "graph". */
LS_API const char *ls_model_task(const ls_model *model);

LS_API uint64_t ls_model_parameter_count(const ls_model *model);

/* The number of floats in one embedding; 0 if the model makes none, or needs a module that lockstep lacks. */
LS_API size_t ls_model_embedding_size(const ls_model *model);

/* Texts are cut to this many tokens, special tokens included, unless a call says otherwise. 0 for an image
 * model. */
LS_API size_t ls_model_max_length(const ls_model *model);

/* The number of the head's outputs: classes, tags or regressed values; 0 if the model has no such head. */
LS_API size_t ls_model_label_count(const ls_model *model);

/* The name of output `id`, owned by the model; NULL if there is no such output. */
LS_API const char *ls_model_label(const ls_model *model, size_t id);

/* 32 hexadecimal digits and a NUL. */
#define LS_FINGERPRINT_SIZE 33

/* An XXH3-128 of all in the folder that can affect a result: the weights, the configuration, the tokenizer
 * and the sentence-transformers modules. Where the folder is, and what else it holds, do not matter. Each
 * call reads those files through a small buffer, so keep the answer. */
LS_API LS_NODISCARD ls_status ls_model_fingerprint(const ls_model *model, char out[LS_FINGERPRINT_SIZE]);

/* The commit, owned by the model, if its folder is a snapshot in a hub cache; else NULL. */
LS_API const char *ls_model_revision(const ls_model *model);

LS_END_DECLS

#endif
