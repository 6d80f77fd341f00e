/* MobileBERT: each layer narrows its input, attends, runs several feed-forward blocks, and widens again. */
#include "models/bert.h"

enum {
    MAX_FEED_FORWARDS = 16
};

static const ls_bert_defaults defaults = {
    .vocabulary = 30522,
    .width = 512,
    .layers = 24,
    .heads = 4,
    .intermediate = 512,
    .activation = "relu",
    .attention_dropout = 0.1,
};

typedef struct bottleneck {
    size_t width, feed_forwards;
    float dropout; /* after widening, and nowhere else but on the scores */
} bottleneck;

static ls_value narrow(ls_builder *b, ls_value x, const char *layer, const char *name, size_t width) {
    ls_scope scope = ls_scope_format("%sbottleneck.%s.", layer, name);
    x = ls_block_linear(b, x, scope.text, "dense", width, true);
    return ls_block_norm(b, x, scope.text, "LayerNorm", (ls_norm){.kind = LS_NO_NORM});
}

static ls_value layer(ls_builder *b, ls_value wide, const char *scope, const ls_layer_stack *stack,
                      bottleneck neck) {
    const ls_layer_names *names = stack->names;
    ls_value x = narrow(b, wide, scope, "input", neck.width);
    /* Queries and keys come from a narrowing of their own, and values from the wide input. */
    ls_value qk = narrow(b, wide, scope, "attention", neck.width);
    qk = ls_block_stacked_linear(b, qk, scope, names->qkv, 2, neck.width, true);
    ls_value v = ls_block_linear(b, wide, scope, names->qkv[2], neck.width, true);
    ls_value y = ls_attend(b->graph, ls_join(b->graph, qk, v), stack->attention);
    x = ls_block_rejoin(b, x, y, scope, names->attention_out, names->attention_norm, stack->norm, 0);
    for (size_t i = 0; i + 1 < neck.feed_forwards; i++)
        x = ls_block_feed_forward(b, x, ls_scope_format("%sffn.%zu.", scope, i).text, stack);
    x = ls_block_feed_forward(b, x, scope, stack);
    return ls_block_rejoin(b, wide, x, scope, "output.bottleneck.dense", "output.bottleneck.LayerNorm",
                           stack->norm, neck.dropout);
}

static ls_scope layer_scope(size_t index) {
    return ls_scope_format("mobilebert.encoder.layer.%zu.", index);
}

static ls_encoder encode(ls_builder *b) {
    ls_config_require_flag(b, "trigram_input", true);
    ls_config_require_flag(b, "use_bottleneck", true);
    ls_config_require_flag(b, "use_bottleneck_attention", false);
    ls_config_require_flag(b, "key_query_shared_bottleneck", true);
    ls_config_require_text(b, "normalization_type", "no_norm");
    ls_bert_config c = ls_bert_read_config(b, &defaults);
    bottleneck neck = {
        .width = ls_config_size(b, "intra_bottleneck_size", 128, LS_MAX_WIDTH),
        .feed_forwards = ls_config_size(b, "num_feedforward_networks", 4, MAX_FEED_FORWARDS),
        .dropout = c.encoder.dropout,
    };
    c.stack.attention.heads = ls_config_heads(b, "num_attention_heads", 4, neck.width);
    c.stack.norm.kind = LS_NO_NORM;
    c.stack.output_dropout = 0;

    const char *scope = "mobilebert.embeddings.";
    ls_value x = ls_bert_words(b, scope, &c, ls_config_size(b, "embedding_size", 128, LS_MAX_WIDTH));
    x = ls_block_linear(b, ls_trigrams(b->graph, x), scope, "embedding_transformation", c.encoder.width,
                        true);
    x = ls_bert_embeddings(b, x, scope, &c, c.encoder.width);
    for (size_t i = 0; i < c.stack.layers; i++)
        x = layer(b, x, layer_scope(i).text, &c.stack, neck);
    ls_block_end_layers(b, layer_scope(c.stack.layers).text, c.stack.names->output_norm, neck.width);
    c.encoder.hidden = x;
    return c.encoder;
}

static ls_value classify(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    ls_value x = ls_config_flag(b, "classifier_activation", true)
                     ? ls_block_pooler(b, encoder, "mobilebert.pooler.dense")
                     : ls_first_row(b->graph, encoder->hidden);
    return ls_block_classifier(b, x, ls_bert_head_dropout(b, encoder), labels);
}

const ls_architecture ls_mobilebert = {
    .model_type = "mobilebert",
    .prefix = "mobilebert.",
    .class_stem = "MobileBert",
    .encode = encode,
    .classify = classify,
    .tag = ls_bert_tag,
};
