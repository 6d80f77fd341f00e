#include "graph/ops/patch_tokens.h"
#include "models/pre_norm.h"
#include "models/vision.h"

#include <stdio.h>

enum {
    MAX_SIDE = 4096 /* pixels */
};

static const ls_pre_norm_names names = {
    .attention_norm = "layernorm_before",
    .qkv = {"attention.attention.query", "attention.attention.key", "attention.attention.value"},
    .attention_out = "attention.output.dense",
    .feed_forward_norm = "layernorm_after",
    .up = {"intermediate.dense"},
    .down = "output.dense",
};

static ls_value embedding_table(ls_builder *b, const char *name, size_t rows, size_t width) {
    ls_parameter table = {
        .parts = 1, .part_height = rows, .width = width, .role = LS_ROLE_MATRIX, .batch_axis = true};
    snprintf(table.names[0], sizeof table.names[0], "vit.embeddings.%s", name);
    return ls_graph_declare(b->graph, &table);
}

static ls_value embed_patches(ls_builder *b, size_t width) {
    size_t side = ls_config_size(b, "image_size", 224, MAX_SIDE);
    size_t patch = ls_config_size(b, "patch_size", LS_MIN(16, side), side);
    ls_image x = ls_block_images(b, (ls_image_size){side, side});
    if (x.height != side || x.width != side)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED,
                         "this ViT has positions for images of %zu x %zu pixels only, not of %zu x %zu", side,
                         side, x.width, x.height);
    x = ls_block_convolution(b, x, "vit.embeddings.patch_embeddings.", "projection", width,
                             (ls_window){patch, patch, patch, 0}, true);
    ls_value class_token = embedding_table(b, "cls_token", 1, width);
    ls_value positions = embedding_table(b, "position_embeddings", 1 + x.height * x.width, width);
    return ls_patch_tokens(b->graph, x, class_token, positions);
}

static ls_encoder encode(ls_builder *b) {
    size_t width = ls_config_size(b, "hidden_size", 768, LS_MAX_WIDTH);
    size_t heads = ls_config_heads(b, "num_attention_heads", 12, width);
    float dropout = ls_config_dropout(b, "hidden_dropout_prob", 0);
    ls_pre_norm_stack stack = {
        .names = &names,
        .layers = ls_config_size(b, "num_hidden_layers", 12, LS_MAX_LAYERS),
        .depth = ls_config_size(b, "head_dim", width / heads, LS_MAX_WIDTH / heads),
        .intermediate = ls_config_size(b, "intermediate_size", 3072, LS_MAX_WIDTH),
        .attention.heads = heads,
        .attention.dropout_rate = ls_config_dropout(b, "attention_probs_dropout_prob", 0),
        .activation = ls_config_activation(b, "hidden_act", "gelu"),
        .norm = {LS_LAYER_NORM, ls_config_number(b, "layer_norm_eps", 1e-12)},
        .qkv_bias = ls_config_flag(b, "qkv_bias", true),
        .attention_out_bias = true,
        .feed_forward_bias = true,
        .attention_out_dropout = dropout,
        .output_dropout = dropout,
    };
    ls_value x = ls_dropout(b->graph, embed_patches(b, width), dropout);
    x = ls_pre_norm_layers(b, x, "vit.encoder.layer.", &stack);
    x = ls_block_norm(b, ls_first_row(b->graph, x), "vit.", "layernorm", stack.norm);
    return (ls_encoder){.hidden = x, .width = width, .positions = 1};
}

static ls_value classify(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    return ls_block_classifier(b, encoder->hidden, 0, labels);
}

const ls_architecture ls_vit = {
    .family = LS_VISION,
    .model_type = "vit",
    .prefix = "vit.",
    .class_stem = "ViT",
    .encode = encode,
    .classify = classify,
};
