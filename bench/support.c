#include "support.h"

#include "core/files.h"
#include "core/memory.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>

ls_model *load_model(const char *name) {
    char folder[PATH_MAX];
    ls_model *model;
    check(ls_hub_resolve(name, NULL, folder, sizeof folder));
    check(ls_model_load(&model, folder));
    return model;
}

ls_dataset *one_document(const char *path) {
    ls_text text;
    char *bytes;
    ls_dataset *data;
    check(ls_read_file(path, SIZE_MAX, &bytes, &text.size));
    text.data = bytes;
    check(ls_dataset_create(&data, path));
    check(ls_dataset_add_texts(data, &text, 1, NULL, 0, 1));
    ls_free(bytes);
    return data;
}

ls_recipe language_recipe(const char *batch_size, const char *block_length) {
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.task = "lm";
    recipe.sampler = "sequential";
    recipe.schedule = "constant";
    recipe.warmup_steps = 0;
    recipe.max_steps = 1000000;
    recipe.batch_size = (int32_t)positive(batch_size);
    recipe.max_length = (int32_t)positive(block_length);
    return recipe;
}

ls_dataset *table_data(const char *path, size_t samples) {
    ls_table *table;
    ls_dataset *data;
    const ls_text *fields;
    size_t text = LS_NO_COLUMN, label = LS_NO_COLUMN;
    check(ls_table_open(&table, path, NULL));
    check(ls_table_infer_columns(table, &text, &label));
    check(ls_dataset_create(&data, path));
    for (check(ls_table_next(table, &fields)); fields && ls_dataset_size(data) < samples;
         check(ls_table_next(table, &fields)))
        check(ls_dataset_add(data, fields[text], fields[label], ls_table_line(table)));
    ls_table_close(table);
    return data;
}

void *needed(void *memory) {
    check(memory ? LS_OK : ls_fail_nomem());
    return memory;
}

size_t positive(const char *text) {
    char *end;
    long value = strtol(text, &end, 10);
    check(value > 0 && value <= INT32_MAX && !*end
              ? LS_OK
              : ls_fail(LS_ERR_ARGUMENT, "\"%s\" is not a number from 1 to %d", text, INT32_MAX));
    return (size_t)value;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median_seconds(void (*call)(void *user), void *user, size_t calls) {
    double *seconds = needed(ls_alloc(calls, sizeof *seconds));
    for (size_t i = 0; i < calls; i++) {
        double started = now();
        call(user);
        seconds[i] = now() - started;
    }
    qsort(seconds, calls, sizeof *seconds, ascending);
    double median = (seconds[(calls - 1) / 2] + seconds[calls / 2]) / 2;
    ls_free(seconds);
    return median;
}

bool next_request(request *asked) {
    if (!fgets(asked->ticket, sizeof asked->ticket, stdin))
        return false;
    asked->ticket[strcspn(asked->ticket, "\n")] = '\0';
    char *piece = asked->ticket;
    strsep(&piece, " ");
    asked->piece = piece ? piece : "";
    return true;
}

void reply(const request *asked, double seconds, size_t peak_bytes, const char *settings, ...) {
    printf("%s {", asked->ticket);
    va_list values;
    va_start(values, settings);
    vprintf(settings, values);
    va_end(values);
    printf(", \"result\": {\"seconds\": %.9f, \"peak_bytes\": %zu}}\n", seconds, peak_bytes);
    fflush(stdout);
}

/* getrusage() would count what the parent held before exec. */
size_t resident_peak_bytes(void) {
    static const char field[] = "VmHWM:";
    FILE *status = fopen("/proc/self/status", "r");
    if (!status)
        return 0;
    size_t kibibytes = 0;
    for (char line[256]; !kibibytes && fgets(line, sizeof line, status);)
        if (strncmp(line, field, strlen(field)) == 0)
            kibibytes = strtoul(line + strlen(field), NULL, 10);
    fclose(status);
    return 1024 * kibibytes;
}
