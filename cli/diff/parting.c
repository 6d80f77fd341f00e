#include "diff/parting.h"

#include "diff/side.h"
#include "message.h"

#include <inttypes.h>
#include <lockstep/table.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct step_log {
    char *path;
    ls_table *table; /* NULL if there is no such file */
    const ls_text *fields;
} step_log;

static step_log open_log(const char *run) {
    step_log log = {.path = join_path(run, "metrics.csv")};
    if (access(log.path, F_OK) == 0)
        check(ls_table_open(&log.table, log.path, NULL));
    return log;
}

static bool next_step(step_log *log) {
    if (log->table)
        check(ls_table_next(log->table, &log->fields));
    return log->fields != NULL;
}

static size_t find_column(const ls_table *table, const char *name) {
    size_t column = 0;
    while (column < ls_table_column_count(table) &&
           strcasecmp(ls_table_column_name(table, column), name) != 0)
        column++;
    return column;
}

/* Release *text with free(). It is empty at a step that the run did not validate. */
static double read_figure(const step_log *log, size_t column, char **text) {
    *text = must_have(strndup(log->fields[column].data, log->fields[column].size));
    char *end;
    double figure = strtod(*text, &end);
    if (end[strspn(end, " ")])
        fail(EXIT_BAD_INPUT,
             "%s, line %" PRIu64
             ": \"%.40s\" is not a number as lockstep writes them; restore the file, or give "
             "the two weights files",
             log->path, ls_table_line(log->table), *text);
    return figure;
}

static json_t *compare_step(const step_log *a, const step_log *b, json_int_t step) {
    json_t *parting = NULL;
    for (size_t column = 0; !parting && column < ls_table_column_count(a->table); column++) {
        const char *name = ls_table_column_name(a->table, column);
        size_t other = find_column(b->table, name);
        if (other == ls_table_column_count(b->table))
            continue;
        char *left, *right;
        double x = read_figure(a, column, &left), y = read_figure(b, other, &right);
        if (*left && *right && x != y && !(isnan(x) && isnan(y)))
            parting =
                must_have(json_pack("{sI ss ss ss}", "step", step, "column", name, "a", left, "b", right));
        free(left);
        free(right);
    }
    return parting;
}

json_t *find_parting(const char *run_a, const char *run_b) {
    step_log logs[] = {open_log(run_a), open_log(run_b)};
    json_t *parting = NULL;
    for (json_int_t step = 1; !parting && next_step(&logs[0]) && next_step(&logs[1]); step++)
        parting = compare_step(&logs[0], &logs[1], step);
    for (size_t i = 0; i < COUNT(logs); i++) {
        ls_table_close(logs[i].table);
        free(logs[i].path);
    }
    return parting;
}
