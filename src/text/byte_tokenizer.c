/* The tokenizer of a model that is trained from nothing and was given none: a token for each byte. */
#include "text/byte_level.h"
#include "text/tokenizer.h"

#include <utf8proc.h>

#define END_OF_TEXT "<|endoftext|>"

static json_t *describe_vocabulary(void) {
    json_t *vocabulary = json_object();
    for (int byte = 0; vocabulary && byte < LS_BYTE_TOKENS; byte++) {
        uint8_t token[4];
        size_t size = (size_t)utf8proc_encode_char((int32_t)ls_code_of_byte((unsigned char)byte), token);
        if (json_object_setn_new(vocabulary, (const char *)token, size, json_integer(byte)) != 0) {
            json_decref(vocabulary);
            return NULL;
        }
    }
    return vocabulary;
}

static json_t *describe_stage(void) {
    return json_pack("{s:s, s:b, s:b, s:b}", "type", "ByteLevel", "add_prefix_space", false, "trim_offsets",
                     false, "use_regex", true);
}

static json_t *describe_added_tokens(bool has_end) {
    if (!has_end)
        return json_array();
    return json_pack("[{s:i, s:s, s:b, s:b, s:b, s:b, s:b}]", "id", LS_BYTE_TOKENS, "content", END_OF_TEXT,
                     "single_word", false, "lstrip", false, "rstrip", false, "normalized", false, "special",
                     true);
}

json_t *ls_byte_tokenizer_files(bool has_end) {
    json_t *file = json_pack("{s:s, s:o, s:n, s:o, s:n, s:o, s:{s:s, s:o, s:[]}}", "version", "1.0",
                             "added_tokens", describe_added_tokens(has_end), "normalizer", "pre_tokenizer",
                             describe_stage(), "post_processor", "decoder", describe_stage(), "model", "type",
                             "BPE", "vocab", describe_vocabulary(), "merges");
    json_t *config =
        has_end
            ? json_pack("{s:s, s:s, s:s, s:{}}", "tokenizer_class", LS_PLAIN_TOKENIZER_CLASS, "bos_token",
                        END_OF_TEXT, "eos_token", END_OF_TEXT, "added_tokens_decoder")
            : json_pack("{s:s, s:{}}", "tokenizer_class", LS_PLAIN_TOKENIZER_CLASS, "added_tokens_decoder");
    return json_pack("{s:o, s:o}", "tokenizer.json", file, "tokenizer_config.json", config);
}
