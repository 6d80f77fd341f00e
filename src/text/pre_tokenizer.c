#include "text/pre_tokenizer.h"

#include "core/memory.h"
#include "text/fields.h"
#include "text/unicode.h"

#include <string.h>

enum {
    SEPARATORS = LS_CHAR_SPACE | LS_CHAR_PUNCTUATION
};

ls_status ls_pre_tokenizer_init(ls_pre_tokenizer *pre_tokenizer, const json_t *json) {
    if (!json)
        return ls_fail(LS_ERR_UNSUPPORTED, "a tokenizer without a pre_tokenizer is not supported");
    const char *type;
    LS_TRY(ls_field_type(json, "pre_tokenizer", &type));
    if (strcmp(type, "BertPreTokenizer") != 0)
        return ls_fail(LS_ERR_UNSUPPORTED, "the pre_tokenizer %.80s is not supported", type);
    for (uint32_t code = 0; code < LS_COUNT(pre_tokenizer->ascii); code++)
        pre_tokenizer->ascii[code] = ls_char_of(code) & SEPARATORS;
    return LS_OK;
}

ls_span ls_next_word(const ls_pre_tokenizer *pre_tokenizer, const char *data, size_t from, size_t end) {
    size_t start = from;
    for (size_t at = from; at < end;) {
        unsigned char byte = (unsigned char)data[at];
        size_t next = at;
        unsigned separator;
        if (byte < LS_COUNT(pre_tokenizer->ascii)) {
            separator = pre_tokenizer->ascii[byte];
            next++;
        } else {
            separator = ls_utf8_next(data, &next) & SEPARATORS;
        }
        if (separator && at > start)
            return (ls_span){start, at};
        if (separator == LS_CHAR_PUNCTUATION)
            return (ls_span){at, next};
        if (separator)
            start = next;
        at = next;
    }
    return (ls_span){start, end};
}
