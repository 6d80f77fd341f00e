/* A job's progress record, which is also its lock. Each line is a checksum, a space and a JSON object: first
 * the heading, which says what the job is, then a mark for each block of rows. Lines are only ever added, so
 * a crash can tear nothing but the last. */
#ifndef CLI_JOURNAL_H
#define CLI_JOURNAL_H

#include "buffer.h"
#include "digest.h"

#include <stdio.h>

/* How far the job had come. */
typedef struct mark {
    uint64_t rows, bytes;      /* of output */
    uint64_t cut;              /* texts, at the maximum length */
    digest_text input, output; /* of those rows */
    uint64_t journal_size;     /* up to the end of its own line; set by journal_next() */
} mark;

typedef struct journal {
    char *path;
    const char *name; /* the output's, for messages */
    FILE *file;
    uint64_t size;
} journal;

/* Opens or creates `path`, which it takes over. Ends the command if a live job holds it. */
void journal_open(journal *log, char *path, const char *name);

/* Goes to the start and reads the heading. NULL if there is none; else release it with json_decref().
 * Ends the command if it is another version's. */
json_t *journal_heading(journal *log);

/* Reads the next mark. Each stands alone, so a damaged one is passed over. Returns false at the end. */
bool journal_next(journal *log, mark *next);

/* Drops all but the first `size` bytes. Call it before adding anything. */
void journal_cut(journal *log, uint64_t size);

/* The heading, which is taken over, comes first. */
void journal_add_heading(journal *log, json_t *heading);
void journal_add_mark(journal *log, const mark *latest);

void journal_sync(journal *log);

/* Deletes it, and so lets go of the lock. */
void journal_remove(journal *log);

#endif
