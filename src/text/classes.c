#include "text/classes.h"

#include "core/memory.h"
#include "text/decoder.h"
#include "text/fields.h"

#include <string.h>

#define QWEN2_PATTERN                                                                                        \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|"      \
    "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define END_OF_TEXT "<|endoftext|>"

const char *const ls_token_names[LS_NAMED_TOKENS] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                                     "pad_token", "cls_token", "mask_token"};

static json_t *stage(const char *type) {
    return json_pack("{ss}", "type", type);
}

/* Takes over `value`. If memory runs out, the stages become NULL. */
static void set_stage(ls_class_stages *stages, const char *name, json_t *value) {
    if (json_object_set_new(stages->json, name, value) != 0) {
        json_decref(stages->json);
        stages->json = NULL;
    }
}

static void set_templates(ls_class_stages *stages, const char *single, const char *pair, const char *opening,
                          const char *closing) {
    *stages = (ls_class_stages){stages->json, single, pair, opening, closing};
}

static void set_trimming(ls_class_stages *stages, bool trims, bool adds_space) {
    set_stage(
        stages, "post_processor",
        json_pack("{ss sb sb}", "type", "ByteLevel", "trim_offsets", trims, "add_prefix_space", adds_space));
}

/* Some classes prefer the file's post-processor to their own. Returns whether it has one. */
static bool keep_post_processor(ls_class_stages *stages, const ls_class_sources *from) {
    json_t *processor = ls_field(from->file, "post_processor");
    if (processor)
        set_stage(stages, "post_processor", json_incref(processor));
    return processor != NULL;
}

static ls_status describe_bert(ls_class_stages *stages, const ls_class_sources *from) {
    bool lowers = true, pads = true;
    LS_TRY(ls_field_flag(from->config, "do_lower_case", &lowers));
    LS_TRY(ls_field_flag(from->config, "tokenize_chinese_chars", &pads));
    bool strips = lowers;
    LS_TRY(ls_field_flag(from->config, "strip_accents", &strips));
    set_stage(stages, "normalizer",
              json_pack("{ss sb sb sb}", "type", "BertNormalizer", "lowercase", lowers,
                        "handle_chinese_chars", pads, "strip_accents", strips));
    set_stage(stages, "pre_tokenizer", stage("BertPreTokenizer"));
    set_stage(stages, "model",
              json_pack("{ss sO?}", "type", "WordPiece", "unk_token", ls_field(from->named, "unk_token")));
    set_stage(stages, "decoder", stage("WordPiece"));
    set_templates(stages, "<A>", LS_BERT_PAIR, "cls_token", "sep_token");
    return LS_OK;
}

static ls_status describe_mpnet(ls_class_stages *stages, const ls_class_sources *from) {
    LS_TRY(describe_bert(stages, from));
    set_trimming(stages, true, false);
    stages->pair = LS_ROBERTA_PAIR;
    return LS_OK;
}

static ls_status describe_bytes(ls_class_stages *stages, const ls_class_sources *from, bool *adds_space) {
    *adds_space = false;
    LS_TRY(ls_field_flag(from->config, "add_prefix_space", adds_space));
    set_stage(stages, "pre_tokenizer",
              json_pack("{ss sb}", "type", "ByteLevel", "add_prefix_space", *adds_space));
    set_stage(stages, "model", stage("BPE"));
    set_stage(stages, "decoder", stage("ByteLevel"));
    return LS_OK;
}

static ls_status describe_roberta(ls_class_stages *stages, const ls_class_sources *from) {
    bool adds_space, trims = true;
    LS_TRY(describe_bytes(stages, from, &adds_space));
    LS_TRY(ls_field_flag(from->config, "trim_offsets", &trims));
    set_trimming(stages, trims, adds_space);
    set_templates(stages, "<A>", LS_ROBERTA_PAIR, "cls_token", "sep_token");
    return LS_OK;
}

/* add_bos_token and add_eos_token count only when there is no tokenizer.json. */
static ls_status describe_ends(ls_class_stages *stages, const ls_class_sources *from) {
    static const char *const forms[2][2][2] = {{{"A", "A|B"}, {"A>", "A>|B>"}},
                                               {{"<A", "<A|<B"}, {"<A>", "<A>|<B>"}}};
    if (keep_post_processor(stages, from) || from->file)
        return LS_OK;
    bool opens = false, closes = false;
    LS_TRY(ls_field_flag(from->config, "add_bos_token", &opens));
    LS_TRY(ls_field_flag(from->config, "add_eos_token", &closes));
    opens = opens && ls_field(from->named, "bos_token");
    const char *const *form = forms[opens][closes];
    set_templates(stages, form[0], form[1], opens ? "bos_token" : NULL, closes ? "eos_token" : NULL);
    return LS_OK;
}

static ls_status describe_gpt2(ls_class_stages *stages, const ls_class_sources *from) {
    bool adds_space;
    LS_TRY(describe_bytes(stages, from, &adds_space));
    return describe_ends(stages, from);
}

static ls_status describe_qwen2(ls_class_stages *stages, const ls_class_sources *from) {
    bool adds_space;
    LS_TRY(describe_bytes(stages, from, &adds_space));
    set_stage(stages, "normalizer", stage("NFC"));
    set_stage(stages, "pre_tokenizer",
              json_pack("{ss s[{ss s{ss} ss} {ss sb sb}]}", "type", "Sequence", "pretokenizers", "type",
                        "Split", "pattern", "Regex", QWEN2_PATTERN, "behavior", "Isolated", "type",
                        "ByteLevel", "add_prefix_space", adds_space, "use_regex", false));
    return describe_ends(stages, from);
}

static ls_status describe_llama(ls_class_stages *stages, const ls_class_sources *from) {
    bool adds_space = true, legacy = false;
    LS_TRY(ls_field_flag(from->config, "add_prefix_space", &adds_space));
    LS_TRY(ls_field_flag(from->config, "legacy", &legacy));
    set_stage(stages, "pre_tokenizer",
              json_pack("{ss ss ss sb}", "type", "Metaspace", "replacement", "\u2581", "prepend_scheme",
                        !adds_space ? "never"
                        : legacy    ? "always"
                                    : "first",
                        "split", false));
    set_stage(stages, "model", json_pack("{ss sb}", "type", "BPE", "byte_fallback", true));
    set_stage(stages, "decoder", ls_byte_fallback_decoder(adds_space));
    return describe_ends(stages, from);
}

/* The file's normalizer, or the first member of it, that is of the type Precompiled; or NULL. */
static json_t *find_charsmap(const json_t *file) {
    json_t *normalizer = ls_field(file, "normalizer"), *members = ls_field(normalizer, "normalizers");
    for (size_t i = 0; i < json_array_size(members); i++)
        if (ls_field(json_array_get(members, i), "precompiled_charsmap"))
            return json_array_get(members, i);
    return ls_field(normalizer, "precompiled_charsmap") ? normalizer : NULL;
}

static void describe_sentencepiece(ls_class_stages *stages, const ls_class_sources *from, int unknown,
                                   bool adds_space) {
    json_t *charsmap = find_charsmap(from->file);
    json_t *metaspace =
        json_pack("{ss ss sb}", "type", "Metaspace", "replacement", "\u2581", "add_prefix_space", adds_space);
    if (charsmap)
        set_stage(stages, "normalizer", json_incref(charsmap));
    set_stage(stages, "pre_tokenizer",
              json_pack("{ss s[{ss} O]}", "type", "Sequence", "pretokenizers", "type", "WhitespaceSplit",
                        metaspace));
    set_stage(stages, "model", json_pack("{ss si}", "type", "Unigram", "unk_id", unknown));
    set_stage(stages, "decoder", metaspace);
}

static ls_status describe_xlm_roberta(ls_class_stages *stages, const ls_class_sources *from) {
    bool adds_space = true;
    LS_TRY(ls_field_flag(from->config, "add_prefix_space", &adds_space));
    describe_sentencepiece(stages, from, 3, adds_space);
    set_templates(stages, "<A>", LS_ROBERTA_PAIR, "bos_token", "eos_token");
    return LS_OK;
}

static ls_status describe_t5(ls_class_stages *stages, const ls_class_sources *from) {
    describe_sentencepiece(stages, from, 2, true);
    set_templates(stages, "A>", "A>B>", NULL, "eos_token");
    return LS_OK;
}

static json_t *straighten_quotes(const char *quotes) {
    return json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", "String", quotes, "content", "\"");
}

/* The stage if it is wanted, and otherwise one that does nothing. */
static json_t *optional(bool wanted, const char *type) {
    return wanted ? stage(type) : json_pack("{ss s[]}", "type", "Sequence", "normalizers");
}

static ls_status describe_albert(ls_class_stages *stages, const ls_class_sources *from) {
    bool adds_space = true, lowers = true, keeps_accents = false;
    LS_TRY(ls_field_flag(from->config, "add_prefix_space", &adds_space));
    LS_TRY(ls_field_flag(from->config, "do_lower_case", &lowers));
    LS_TRY(ls_field_flag(from->config, "keep_accents", &keeps_accents));
    describe_sentencepiece(stages, from, 1, adds_space);
    set_stage(stages, "normalizer",
              json_pack("{ss s[ooooo O*]}", "type", "Sequence", "normalizers", straighten_quotes("``"),
                        straighten_quotes("''"), optional(!keeps_accents, "NFKD"),
                        optional(!keeps_accents, "StripAccents"), optional(lowers, "Lowercase"),
                        find_charsmap(from->file)));
    if (!keep_post_processor(stages, from))
        set_templates(stages, "<A>", LS_BERT_PAIR, "cls_token", "sep_token");
    return LS_OK;
}

/* clang-format off */
static const ls_tokenizer_class classes[] = {
    {"Bert ConvBert DistilBert Electra MobileBert SqueezeBert",
     "bert convbert distilbert electra mobilebert squeezebert", "vocab.txt",
     {NULL, NULL, "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"}, false, describe_bert},
    {"MPNet", "mpnet", "vocab.txt",
     {"<s>", "</s>", "[UNK]", "</s>", "<pad>", "<s>", "<mask>"}, true, describe_mpnet},
    {"Roberta Bart", "roberta bart", "vocab.json",
     {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"}, false, describe_roberta},
    {"GPT2", "gpt2", "vocab.json",
     {END_OF_TEXT, END_OF_TEXT, END_OF_TEXT}, false, describe_gpt2},
    {"Qwen2", "qwen2 qwen3", "vocab.json",
     {NULL, END_OF_TEXT, END_OF_TEXT, NULL, END_OF_TEXT}, false, describe_qwen2},
    {"Llama", "", NULL,
     {"<s>", "</s>", "<unk>"}, false, describe_llama},
    {"XLMRoberta", "xlm-roberta", NULL,
     {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"}, false, describe_xlm_roberta},
    {"Albert", "albert", NULL,
     {"[CLS]", "[SEP]", "<unk>", "[SEP]", "<pad>", "[CLS]", "[MASK]"}, false, describe_albert},
    {"T5", "t5", NULL,
     {NULL, "</s>", "<unk>", NULL, "<pad>"}, false, describe_t5},
};
/* clang-format on */

/* Whether `given` is one of `words`, followed by `ending`. */
static bool is_among(const char *given, const char *words, const char *ending) {
    for (size_t size; (size = strcspn(words, " ")); words += size + (words[size] == ' '))
        if (strncmp(given, words, size) == 0 && strcmp(given + size, ending) == 0)
            return true;
    return false;
}

const ls_tokenizer_class *ls_tokenizer_class_find(const char *name, const char *model_type) {
    /* transformers distrusts the class that these models' folders name. */
    if (model_type && is_among(model_type, "modernbert qwen2", ""))
        name = NULL;
    for (const ls_tokenizer_class *kind = classes; kind < classes + LS_COUNT(classes); kind++)
        if (name ? is_among(name, kind->names, "Tokenizer") || is_among(name, kind->names, "TokenizerFast")
                 : model_type && is_among(model_type, kind->model_types, ""))
            return kind;
    return NULL;
}

static bool is_byte_level(const json_t *stage) {
    const char *type = json_string_value(ls_field(stage, "type"));
    return type && strcmp(type, "ByteLevel") == 0;
}

bool ls_tokenizer_class_is_misnamed(const ls_tokenizer_class *kind, const json_t *file) {
    const json_t *splitter = ls_field(file, "pre_tokenizer"), *members = ls_field(splitter, "pretokenizers");
    bool byte_level = is_byte_level(splitter) || is_byte_level(ls_field(file, "decoder"));
    for (size_t i = 0; i < json_array_size(members); i++)
        byte_level |= is_byte_level(json_array_get(members, i));
    return byte_level && kind && kind->describe == describe_llama;
}
