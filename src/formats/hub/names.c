#include "formats/hub/names.h"

#include "formats/inner_path.h"

#include <limits.h>
#include <string.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

enum {
    MAX_NAME_PART = 96
};

bool ls_is_hex(const char *text, size_t digits) {
    return strspn(text, "0123456789abcdef") == digits && text[digits] == '\0';
}

bool ls_commit_parse(ls_commit *commit, const char *text) {
    if (!ls_is_hex(text, LS_SHA1_DIGITS))
        return false;
    memcpy(commit->text, text, sizeof commit->text);
    return true;
}

static bool is_name_part(const char *part, size_t length, size_t limit) {
    return length > 0 && length <= limit && strspn(part, NAME_CHARACTERS) == length &&
           !strchr("-.", part[0]) && !strchr("-.", part[length - 1]);
}

bool ls_is_model_name(const char *name) {
    if (strstr(name, "--") || strstr(name, ".."))
        return false;
    const char *slash = strchr(name, '/'), *last = slash ? slash + 1 : name;
    return (!slash || is_name_part(name, (size_t)(slash - name), MAX_NAME_PART)) &&
           is_name_part(last, strlen(last), MAX_NAME_PART);
}

bool ls_is_revision(const char *revision) {
    size_t length = strlen(revision);
    return length <= NAME_MAX && ls_is_inner_path((ls_text){revision, length});
}

bool ls_is_etag(const char *etag) {
    return is_name_part(etag, strlen(etag), LS_MAX_ETAG);
}

bool ls_etag_is_hash(const char *etag) {
    return ls_is_hex(etag, LS_SHA1_DIGITS) || ls_is_hex(etag, LS_SHA256_DIGITS);
}
