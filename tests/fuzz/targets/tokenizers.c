/* A tokenizer's files, and texts through each kind of tokenizer. */
#include "core/utf8.h"
#include "fuzz/fuzz.h"

enum {
    MOST_IDS = 256
};

static void check_encoding(const ls_encoding *encoding, const ls_text *texts) {
    for (size_t i = 0; i < ls_encoding_length(encoding); i++) {
        int32_t which = ls_encoding_text_indices(encoding)[i];
        ls_text_span span = ls_encoding_byte_offsets(encoding)[i];
        FUZZ_CHECK(ls_encoding_ids(encoding)[i] >= 0 && which <= 1);
        FUZZ_CHECK(span.start <= span.end && span.end <= (which < 0 ? 0 : texts[which].size));
    }
}

static void encode_pair(const ls_tokenizer *tokenizer, const ls_text *texts) {
    ls_encoding_options options = {sizeof options, .max_length = 40, .add_prefix_space = texts->size % 2};
    ls_encoding *encoding;
    if (!fuzz_ok(ls_encoding_create(&encoding, tokenizer, &options)))
        return;
    if (fuzz_ok(ls_encoding_set_pair(encoding, texts[0], texts[1])))
        check_encoding(encoding, texts);
    FUZZ_CHECK(ls_encoding_length(encoding) <= options.max_length);
    fuzz_ok(ls_encoding_set_words(encoding, texts, 2));
    ls_encoding_free(encoding);
}

static void decode(const ls_tokenizer *tokenizer, const int32_t *ids, size_t count, bool skip_special) {
    char text[1 << 12];
    size_t size;
    if (fuzz_ok(ls_tokenizer_decode(tokenizer, ids, count, skip_special, text, sizeof text, &size)) &&
        size <= sizeof text)
        FUZZ_CHECK(ls_utf8_valid_size((ls_text){text, size}) == size);
}

/* The ids alone and the ids with their offsets come by different paths, which must agree. */
static void encode(const ls_tokenizer *tokenizer, ls_text text) {
    int32_t ids[MOST_IDS];
    size_t count;
    ls_encoding *encoding;
    if (!fuzz_ok(ls_tokenizer_encode(tokenizer, text, ids, MOST_IDS, &count)) ||
        !fuzz_ok(ls_encoding_create(&encoding, tokenizer, NULL)))
        return;
    FUZZ_CHECK(ls_encoding_set_text(encoding, text) == LS_OK && ls_encoding_length(encoding) == count);
    count = LS_MIN(count, (size_t)MOST_IDS);
    FUZZ_CHECK(!count || memcmp(ids, ls_encoding_ids(encoding), count * sizeof *ids) == 0);
    check_encoding(encoding, &text);
    ls_encoding_free(encoding);
    decode(tokenizer, ids, count, false);
}

static bool accepts(const fuzz_input *input) {
    ls_tokenizer *tokenizer;
    if (!fuzz_ok(ls_tokenizer_load(&tokenizer, input->folder.text)))
        return false;
    ls_text texts[] = {
        text_of(" The cat's  h\xC3\xA0t, 12\xE4\xB8\xAD\xF0\x9F\x99\x82\n[MASK] <s>e\xCC\x81 "), text_of("")};
    if (strcmp(input->name, "text") == 0) {
        texts[1] = texts[0];
        texts[0] = (ls_text){input->body.data, ls_utf8_valid_size(input->body)};
    }
    encode(tokenizer, texts[0]);
    encode(tokenizer, texts[1]);
    encode_pair(tokenizer, texts);
    int32_t ids[MOST_IDS];
    for (size_t i = 0; i < MOST_IDS; i++)
        ids[i] = (int32_t)(i * 7 % 400) - 1;
    decode(tokenizer, ids, MOST_IDS, true);
    ls_tokenizer_free(tokenizer);
    return true;
}

const fuzz_target fuzz_tokenizers = {
    .name = "tokenizers",
    .accepts = accepts,
    .seeds = (const fuzz_seeds[]){{"tokenizers/*", "{*token*.json,vocab.*,merges.txt}"}, {0}}};
