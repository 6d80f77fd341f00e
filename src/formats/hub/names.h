/* Names that become parts of paths and URLs, whether the user or a server gave them. */
#ifndef LS_FORMATS_HUB_NAMES_H
#define LS_FORMATS_HUB_NAMES_H

#include <lockstep/base.h>

enum {
    LS_SHA1_DIGITS = 40,
    LS_SHA256_DIGITS = 64,
    LS_MAX_ETAG = 128
};

typedef struct ls_commit {
    char text[LS_SHA1_DIGITS + 1];
} ls_commit;

/* Exactly `digits` lower-case hexadecimal digits. */
bool ls_is_hex(const char *text, size_t digits);

/* Copies `text` if it is a whole commit hash. */
bool ls_commit_parse(ls_commit *commit, const char *text);

/* NAME or OWNER/NAME, by the hub's rules. */
bool ls_is_model_name(const char *name);

bool ls_is_revision(const char *revision);

/* Fit to be a blob's file name. */
bool ls_is_etag(const char *etag);

/* Of the file's bytes: its git object id, or its SHA-256. */
bool ls_etag_is_hash(const char *etag);

#endif
