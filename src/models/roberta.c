/* RoBERTa and XLM-R, which differ only in their tokenizers. */
#include "models/bert.h"

static ls_encoder encode_with(ls_builder *b, size_t usual_vocabulary) {
    ls_bert_defaults usual = ls_bert_base;
    usual.vocabulary = usual_vocabulary;
    usual.padding_row = 1;
    ls_bert_config c = ls_bert_read_config(b, &usual);
    ls_bert_count_positions_from_padding(b, &c);
    ls_value x = ls_bert_words(b, "roberta.embeddings.", &c, c.encoder.width);
    x = ls_bert_embeddings(b, x, "roberta.embeddings.", &c, c.encoder.width);
    c.encoder.hidden = ls_block_layers(b, x, "roberta.encoder.layer.", &c.stack);
    return c.encoder;
}

static ls_encoder encode_roberta(ls_builder *b) {
    return encode_with(b, 50265);
}

static ls_encoder encode_xlm_roberta(ls_builder *b) {
    return encode_with(b, ls_bert_base.vocabulary);
}

static ls_value classify(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    return ls_block_dense_classifier(b, encoder, LS_TANH, ls_bert_head_dropout(b, encoder), labels);
}

const ls_architecture ls_roberta = {
    .model_type = "roberta",
    .prefix = "roberta.",
    .class_stem = "Roberta",
    .encode = encode_roberta,
    .classify = classify,
    .tag = ls_bert_tag,
};

const ls_architecture ls_xlm_roberta = {
    .model_type = "xlm-roberta",
    .prefix = "roberta.",
    .class_stem = "XLMRoberta",
    .encode = encode_xlm_roberta,
    .classify = classify,
    .tag = ls_bert_tag,
};
