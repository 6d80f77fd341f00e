#include "shard.h"

#include "message.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_DIGITS = 9
};

/* Reads a number that `end` follows, and moves past both. */
static bool read_number(const char **text, char end, uint64_t *number) {
    size_t digits = strspn(*text, "0123456789");
    if (digits == 0 || digits > MOST_DIGITS || (*text)[digits] != end)
        return false;
    *number = strtoull(*text, NULL, 10);
    *text += digits + 1;
    return true;
}

shard shard_parse(const char *text) {
    shard part = {1, 1};
    const char *rest = text;
    if (text &&
        (!read_number(&rest, '/', &part.number) || !read_number(&rest, '\0', &part.count) || !part.count))
        fail(EXIT_BAD_INPUT, "--shard takes I/N, such as 1/4, with N from 1 to 999999999, not '%s'", text);
    if (part.number < 1 || part.number > part.count)
        fail(EXIT_BAD_INPUT,
             "there is no shard %s: shards count from 1, so they are 1/%" PRIu64 " to %" PRIu64 "/%" PRIu64,
             text, part.count, part.count, part.count);
    return part;
}

row_range shard_rows(shard part, uint64_t total) {
    uint64_t before = part.number - 1, each = total / part.count, longer = total % part.count;
    return (row_range){before * each + (before < longer ? before : longer), each + (before < longer)};
}
