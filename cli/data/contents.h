/* What the columns of a file hold, as far as its records have been seen. */
#ifndef CLI_DATA_CONTENTS_H
#define CLI_DATA_CONTENTS_H

#include <lockstep/table.h>

/* Starts zeroed. Blank fields are not counted. */
typedef struct column_content {
    uint64_t values;
    uint64_t numbers; /* with true and false */
    uint64_t rising;  /* whole numbers above the number before */
    uint64_t phrases;
    double latest;
} column_content;

void content_add(column_content *content, ls_text field);

/* Adds the next 100 records to `contents`, which has an entry for each column. */
void contents_survey(column_content *contents, ls_table *table);

static inline bool holds_numbers(const column_content *content) {
    return 2 * content->numbers > content->values;
}

static inline bool holds_phrases(const column_content *content) {
    return 2 * content->phrases > content->values;
}

/* Two rising numbers are as likely to be chance. */
static inline bool counts_rows(const column_content *content) {
    return content->values > 2 && content->rising == content->values;
}

/* Such as id, qid1, pair_id, pairID, or the name that pandas' index gets. */
bool is_name_of_ids(const char *name);

#endif
