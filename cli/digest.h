/* Running hashes (XXH3-128), which tell whether bytes are still what they were. */
#ifndef CLI_DIGEST_H
#define CLI_DIGEST_H

#include <lockstep/base.h>

typedef struct XXH3_state_s digest;

enum {
    DIGEST_DIGITS = 32
};

typedef struct digest_text {
    char text[DIGEST_DIGITS + 1];
} digest_text;

digest *digest_create(void);
void digest_free(digest *sum);
void digest_reset(digest *sum);
void digest_copy(digest *to, const digest *from);

void digest_add(digest *sum, const void *bytes, size_t size);

/* Adds a file's bytes from `start` to `end`, or returns false if it is shorter. `name` is for messages. */
bool digest_add_file(digest *sum, int fd, uint64_t start, uint64_t end, const char *name);

/* Of what has been added so far. */
digest_text digest_read(const digest *sum);
bool digest_is(const digest *sum, digest_text expected);

digest_text digest_of(const void *bytes, size_t size);

#endif
