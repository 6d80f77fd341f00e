/* What tags mean: which sequences of them are well formed, and which entities they spell. */
#ifndef LS_TASKS_TAG_SCHEME_H
#define LS_TASKS_TAG_SCHEME_H

#include "tasks/labels.h"

typedef enum ls_tag_role {
    LS_TAG_OUTSIDE,
    LS_TAG_MALFORMED, /* lacks the prefix that others have. A model may have one, such as [PAD]; data may not
                       */
    LS_TAG_BEGIN,
    LS_TAG_INSIDE,
    LS_TAG_END,
    LS_TAG_SINGLE /* as every plain tag is */
} ls_tag_role;

typedef struct ls_tag_meaning {
    ls_tag_role role;
    int32_t type; /* -1 outside an entity */
} ls_tag_meaning;

typedef struct ls_tag_scheme {
    bool prefixed;
    ls_tag_meaning *meanings; /* by id */
    ls_labels types;
} ls_tag_scheme;

/* Release *scheme whether or not this succeeds. */
LS_NODISCARD ls_status ls_tag_scheme_init(ls_tag_scheme *scheme, const char *const *tags, size_t count);
void ls_tag_scheme_release(ls_tag_scheme *scheme);

/* The id -1 is that of a word that could not be tagged, and means what O does. */
static inline ls_tag_meaning ls_tag_meaning_of(const ls_tag_scheme *scheme, int32_t id) {
    return id < 0 ? (ls_tag_meaning){LS_TAG_OUTSIDE, -1} : scheme->meanings[id];
}

/* Refuses the first tag or sequence that is malformed. `ids` has one for each of the data set's labels.
 * `warnings` may be NULL. */
LS_NODISCARD ls_status ls_tag_scheme_check(const ls_tag_scheme *scheme, const ls_dataset *dataset,
                                           const int32_t *ids, ls_warnings *warnings);

typedef struct ls_tag_span {
    size_t start, end; /* in words */
    int32_t type;
} ls_tag_span;

/* Moves *span, which starts zeroed, to the next entity. Any sequence has a reading, which is conlleval's: a
 * word continues an entity only as I or E after B or I of the same type. */
bool ls_next_entity(const ls_tag_scheme *scheme, const int32_t *ids, size_t count, ls_tag_span *span);

#endif
