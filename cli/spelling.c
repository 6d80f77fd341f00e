#include "spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum {
    LONGEST_NAME = 40
};

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* The insertions, deletions, replacements and swaps of neighbours that turn `typed` into `name`. */
static size_t edit_distance(const char *typed, const char *name) {
    size_t rows = strlen(typed), columns = strlen(name), cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differs = tolower((unsigned char)typed[i - 1]) != name[j - 1];
            cost[i][j] = least(cost[i - 1][j - 1] + differs, least(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && typed[i - 1] == name[j - 2] && typed[i - 2] == name[j - 1])
                cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[rows][columns];
}

void spelling_consider(spelling *guess, const char *candidate) {
    const char *typed = guess->typed + strspn(guess->typed, "-"), *name = candidate + strspn(candidate, "-");
    size_t typed_length = strlen(typed), name_length = strlen(name);
    if (typed_length > LONGEST_NAME || name_length > LONGEST_NAME)
        return;

    /* One name within the other counts too: --text for --text-column, --num_train_epochs for --epochs. */
    size_t distance = edit_distance(typed, name), shorter = least(typed_length, name_length);
    bool contained = shorter >= 3 && (strstr(name, typed) || strstr(typed, name));
    if ((contained || distance <= (shorter + 1) / 3) && (!guess->nearest || distance < guess->distance)) {
        guess->nearest = candidate;
        guess->distance = distance;
    }
}
