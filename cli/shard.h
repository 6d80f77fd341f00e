/* --shard I/N: the I-th of N consecutive runs of rows, counted from 1. */
#ifndef CLI_SHARD_H
#define CLI_SHARD_H

#include <stdint.h>

typedef struct shard {
    uint64_t number, count;
} shard;

/* NULL is 1/1. Anything malformed ends the command. */
shard shard_parse(const char *text);

typedef struct row_range {
    uint64_t first, count; /* from 0 */
} row_range;

/* If the rows do not divide evenly, the earlier shards get one more. */
row_range shard_rows(shard part, uint64_t total);

#endif
