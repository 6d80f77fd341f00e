#include "dump.h"

static const flag data_flags[] = {
    {"--train", "FILE", FLAG_NAME, SETTING(file), .required = true, .help = "labelled texts to learn from"},
    {"--eval", "FILE", FLAG_NAME, SETTING(eval_file), .help = "labelled texts to validate on"},
    {"--eval-fraction", "X", FLAG_DOUBLE, SETTING(recipe.eval_fraction),
     .help = "instead, hold out this share of the training file, in proportion for each class",
     .otherwise = "none"},
    {"--weight-column", "C", FLAG_NAME, SETTING(weight_column),
     .help = "the column of each sample's weight, for --sampler weighted"},
    {"--subset", "FILE", FLAG_NAME, SETTING(train.subset_file),
     .help = "use only the samples whose numbers, from 1, are in this file, one on each line"},
    {0},
};

static const flag output_flags[] = {
    {"--out", "DIR", FLAG_NAME, SETTING(out), .required = true, .help = "the folder for the new model"},
    {"--overwrite", NULL, FLAG_SWITCH, SETTING(overwrite),
     .help = "replace a model or an unfinished run that is there already"},
    {"--json", NULL, FLAG_SWITCH, SETTING(json), .help = "print the run's figures as one JSON object"},
    DUMP_FLAG("the next step's"),
    DUMP_HASHES_FLAG,
    {0},
};

static const flag recipe_flags[] = {
    {"--task", "T", FLAG_NAME, SETTING(recipe.task),
     .help = "what to learn: classify, multi-label, regress, tag, embed, lm, seq2seq or image",
     .otherwise = "classify, which lists of labels make multi-label"},
    {"--epochs", "X", FLAG_DOUBLE, SETTING(recipe.epochs), .help = "passes over the data; may be fractional",
     .otherwise = "by the size of the data"},
    {"--max-steps", "N", FLAG_INT64, SETTING(recipe.max_steps), .least = 1,
     .help = "train for this many steps, whatever --epochs says"},
    {"--batch-size", "N", FLAG_INT32, SETTING(recipe.batch_size), .least = 1, .help = "samples in a step"},
    {"--group-size", "N", FLAG_INT32, SETTING(recipe.group_size), .least = 1,
     .help = "samples whose gradients are summed in floating point; beyond that, sums are exact. "
             "--micro-batch must be a multiple of it",
     .otherwise = "4, or 1 for lm and 16 for image"},
    {"--lr", "X", FLAG_DOUBLE, SETTING(recipe.learning_rate), .help = "the peak learning rate",
     .otherwise = "for adam and adamw, by the width of the model"},
    {"--head-lr", "X", FLAG_DOUBLE, SETTING(recipe.head_learning_rate),
     .help = "the last layer's peak learning rate",
     .otherwise = "--lr if that is given; else higher for a new layer"},
    {"--warmup-steps", "X", FLAG_DOUBLE, SETTING(recipe.warmup_steps),
     .help = "steps until the peak; below 1, a fraction of all steps"},
    {"--schedule", "S", FLAG_NAME, SETTING(recipe.schedule),
     .help = "linear, cosine, constant, step or inverse_sqrt"},
    {"--weight-decay", "X", FLAG_DOUBLE, SETTING(recipe.weight_decay),
     .help = "decay of all weights but biases and norms"},
    {"--max-grad-norm", "X", FLAG_DOUBLE, SETTING(recipe.max_grad_norm),
     .help = "clip gradients to this norm; 0 turns it off"},
    {"--dropout", "X", FLAG_DOUBLE, SETTING(recipe.dropout), .help = "the rate of every dropout",
     .otherwise = "the model's own rates"},
    {"--max-length", "N", FLAG_INT32, SETTING(recipe.max_length), .least = 1,
     .help = "cut texts to this many tokens; the new model keeps the limit", .otherwise = "the model's"},
    {"--sampler", "S", FLAG_NAME, SETTING(recipe.sampler),
     .help = "random, sequential, subset, weighted, balanced, bucketed or no-duplicates",
     .otherwise = "random; weighted with --weight-column; no-duplicates for embeddings without scores"},
    {"--epoch-size", "N", FLAG_INT64, SETTING(recipe.epoch_size), .least = 1,
     .help = "samples drawn in an epoch", .otherwise = "as many as there are"},
    {"--class-weight", "LABEL=X", FLAG_LIST, SETTING(train.class_weights),
     .help = "a class's weight in the loss, or `balanced` for all; may be repeated"},
    {"--label-smoothing", "X", FLAG_DOUBLE, SETTING(recipe.label_smoothing),
     .help = "the share of each target that is spread over all classes"},
    {"--freeze", "NAME", FLAG_LIST, SETTING(train.frozen),
     .help = "do not train tensors with this in their name, such as embeddings or 'layer.[0-3]'; may be "
             "repeated"},
    {"--new-head", NULL, FLAG_SWITCH, SETTING(recipe.new_head),
     .help = "forget a classifier's labels, even if the data uses them"},
    {"--seed", "N", FLAG_UINT64, SETTING(recipe.seed), .help = "for the order, dropout and new weights"},
    {"--precision", "P", FLAG_NAME, SETTING(recipe.precision),
     .help = "f32, bf16 or f16: what activations and weights are rounded to"},
    {0},
};

static const flag embedding_flags[] = {
    {"--similarity-scale", "X", FLAG_DOUBLE, SETTING(recipe.similarity_scale),
     .help = "without scores, what multiplies the cosines before the softmax", .otherwise = "20"},
    {"--max-score", "X", FLAG_DOUBLE, SETTING(recipe.max_score), .help = "the score that means a cosine of 1",
     .otherwise = "by the data"},
    {0},
};

static const flag task_flags[] = {
    {"--max-target-length", "N", FLAG_INT32, SETTING(recipe.max_target_length), .least = 1,
     .help = "for seq2seq, cut targets to this many tokens", .otherwise = "as --max-length"},
    {"--image-size", "N", FLAG_INT32, SETTING(recipe.image_size), .least = 1,
     .help = "the side of what an image model sees; the new model keeps it", .otherwise = "the model's"},
    {"--no-crops", NULL, FLAG_SWITCH, SETTING(recipe.no_crops),
     .help = "do not crop training images at random"},
    {"--no-flips", NULL, FLAG_SWITCH, SETTING(recipe.no_flips), .help = "do not mirror half of them"},
    {0},
};

static const flag lora_flags[] = {
    {"--lora-rank", "N", FLAG_INT32, SETTING(recipe.lora_rank), .least = 1,
     .help = "freeze the model and train terms of this rank; DIR/adapter then holds them for PEFT",
     .otherwise = "no LoRA"},
    {"--lora-alpha", "X", FLAG_DOUBLE, SETTING(recipe.lora_alpha),
     .help = "they are scaled by this over the rank", .otherwise = "the rank"},
    {"--lora-dropout", "X", FLAG_DOUBLE, SETTING(recipe.lora_dropout),
     .help = "the dropout rate of their inputs"},
    {"--lora-target", "NAME", FLAG_LIST, SETTING(train.lora_targets),
     .help = "give them to the layers that NAME matches, as for --freeze; may be repeated",
     .otherwise = "every linear layer below the head"},
    {0},
};

static const flag optimizer_flags[] = {
    {"--optimizer", "O", FLAG_NAME, SETTING(recipe.optimizer), .help = "adamw, adam, sgd, lars or lamb"},
    {"--beta1", "X", FLAG_DOUBLE, SETTING(train.optimizer.beta1), .help = "the decay of the gradients' mean"},
    {"--beta2", "X", FLAG_DOUBLE, SETTING(train.optimizer.beta2), .help = "the decay of their squares' mean"},
    {"--epsilon", "X", FLAG_DOUBLE, SETTING(train.optimizer.epsilon),
     .help = "what keeps divisors above zero", .otherwise = "1e-6 for lamb, else 1e-8"},
    {"--momentum", "X", FLAG_DOUBLE, SETTING(train.optimizer.momentum), .help = "for sgd and lars"},
    {"--nesterov", NULL, FLAG_SWITCH, SETTING(train.optimizer.nesterov), .help = "use Nesterov's momentum"},
    {"--mxnet-momentum", NULL, FLAG_SWITCH, SETTING(train.optimizer.mxnet_momentum),
     .help = "keep the learning rate inside sgd's momentum"},
    {"--trust-coefficient", "X", FLAG_DOUBLE, SETTING(train.optimizer.trust_coefficient), .help = "for lars"},
    {"--max-grad-value", "X", FLAG_DOUBLE, SETTING(train.optimizer.max_grad_value),
     .help = "clip each element of the gradient to this; 0 turns it off"},
    {"--lr-for", "NAME=X", FLAG_LIST, SETTING(train.rates),
     .help = "the peak rate of the tensors that NAME matches, as for --freeze; may be repeated"},
    {"--weight-decay-for", "NAME=X", FLAG_LIST, SETTING(train.decays), .help = "likewise, their decay"},
    {"--layer-decay", "X", FLAG_DOUBLE, SETTING(recipe.layer_decay),
     .help = "each layer learns at this times the rate of the one above"},
    {"--decay-every", "STEPS", FLAG_INT64, SETTING(recipe.decay_every), .least = 1,
     .help = "how often the step schedule lowers the rate", .otherwise = "each epoch"},
    {"--decay-factor", "X", FLAG_DOUBLE, SETTING(recipe.decay_factor), .help = "and by what factor"},
    {0},
};

static const flag validation_flags[] = {
    {"--eval-every", "STEPS", FLAG_INT64, SETTING(recipe.eval_every), .least = 1,
     .help = "how often to validate, besides after the last step", .otherwise = "each epoch"},
    {"--monitor", "METRIC", FLAG_NAME, SETTING(recipe.monitor),
     .help = "what says which validation is best: loss, or another of the task's metrics, such as accuracy, "
             "f1 or spearman"},
    {"--patience", "N", FLAG_INT32, SETTING(recipe.patience), .least = 1,
     .help = "stop after this many validations with no improvement"},
    {"--min-delta", "X", FLAG_DOUBLE, SETTING(recipe.min_delta),
     .help = "an improvement must be more than this"},
    {"--keep-best", NULL, FLAG_SWITCH, SETTING(recipe.keep_best),
     .help = "save the weights of the best validation, not the last"},
    {"--sanity-batches", "N", FLAG_INT32, SETTING(train.fit.sanity_batches),
     .help = "validate on this many batches before training, to fail early"},
    {0},
};

static const flag memory_flags[] = {
    {"--recompute", NULL, FLAG_SWITCH, SETTING(layout.recompute),
     .help = "keep few activations, and make the rest again when they are needed"},
    {"--max-memory", "SIZE", FLAG_BYTES, SETTING(layout.max_memory),
     .help = "choose the micro-batch and recomputation that fit, such as 800M or 4G"},
    {0},
};

static const flag order_flags[] = {
    {"--pipeline", "ORDER", FLAG_NAME, SETTING(layout.pipeline),
     .help = "fill-drain, 1f1b, or deferred, which is 1f1b with weight gradients left for the gaps",
     .otherwise = "deferred, if memory allows"},
    {"--recompute-except-last", NULL, FLAG_SWITCH, SETTING(layout.recompute_except_last),
     .help = "as --recompute, but for each step's last chunk"},
    {0},
};

static const flag checkpoint_flags[] = {
    {"--resume", NULL, FLAG_SWITCH, SETTING(resume),
     .help = "continue the run in --out; start afresh if it has no checkpoint"},
    {"--checkpoint-every", "STEPS", FLAG_INT64, SETTING(train.fit.checkpoint_every), .least = 1,
     .help = "write a checkpoint each so many steps"},
    {"--checkpoint-interval", "TIME", FLAG_SECONDS, SETTING(train.fit.checkpoint_seconds),
     .help = "and after this long without one; 0 turns it off"},
    {"--keep-checkpoints", "K", FLAG_INT32, SETTING(train.folder.keep_checkpoints),
     .help = "leave the last K in the finished folder", .otherwise = "none; two while it runs"},
    {"--stop-after", "STEPS", FLAG_INT64, SETTING(train.fit.stop_after), .least = 1,
     .help = "pause with a checkpoint once the run has this many steps"},
    {"--max-time", "TIME", FLAG_SECONDS, SETTING(train.fit.max_seconds), .least = 1,
     .help = "pause with a checkpoint, and exit 75, after this long: 90, 45m, 2h or 1:30:00"},
    {0},
};

const flag_section train_sections[] = {
    {"Model", {model_flags, tokenizer_flags, hub_flags}},
    {"Input", {data_flags, input_flags, pair_flags, label_flags}},
    {"Output", {output_flags, message_flags}},
    {"Recipe (defines the result)", {recipe_flags, task_flags}},
    {"Embeddings (also recipe)", {prompt_flags, pair_prompt_flags, embedding_flags}},
    {"LoRA (also recipe)", {lora_flags}},
    {"Optimizer (also recipe)", {optimizer_flags}},
    {"Validation", {validation_flags}},
    {LAYOUT_HEADING, {layout_flags, memory_flags, pipeline_flags, order_flags}},
    {"Checkpoints (never change a result)", {checkpoint_flags}},
    {0},
};
