/* Tables in every format, and the lists, numbers, labels and tags that are read from their fields. */
#include "core/utf8.h"
#include "data/datasets.h"
#include "data/lists.h"
#include "fuzz/fuzz.h"
#include "numerals.h"
#include "train/recipe.h"

#include <math.h>

enum {
    MOST_ROWS = 2000, /* a little gzip can hold millions */
    GZIP_START = 0x1F
};

static const char *const names[] = {"text", "label", NULL};

static const ls_table_options *const ways[] = {
    &(ls_table_options){0},
    &(ls_table_options){.no_header = true, .needs_columns = true},
    &(ls_table_options){.expects_words = true, .likely_names = names},
    &(ls_table_options){.whole_text = true, .given_names = names, .allow_empty = true},
    &(ls_table_options){.encoding = "windows-1252", .delimiter = ';'},
    &(ls_table_options){.encoding = "UTF-16"},
};

static void check_text(ls_text text) {
    FUZZ_CHECK(ls_utf8_valid_size(text) == text.size);
}

static void read_field(ls_table *table, const ls_text *fields, size_t column, numeral_column *numbers) {
    check_text(fields[column]);
    double value;
    if (!numeral_read(numbers, fields[column], ls_table_line(table), &value))
        FUZZ_CHECK(isfinite(value));
    text_list list = {0};
    list_read(&list, &(input){.table = table}, fields, column, ls_table_line(table) % 2);
    list_add_split(&list, fields[column], ";");
    for (size_t i = 0; i < list.count; i++)
        check_text(list.items[i]);
    list_free(&list);
}

static bool read_rows(ls_table *table) {
    size_t text = LS_NO_COLUMN, label = LS_NO_COLUMN, columns = ls_table_column_count(table);
    for (size_t column = 0; column < columns; column++)
        check_text(text_of(ls_table_column_name(table, column)));
    if (fuzz_ok(ls_table_infer_columns(table, &text, &label)))
        FUZZ_CHECK(text < columns && label < columns);
    numeral_column numbers = {0};
    for (size_t row = 0; row < MOST_ROWS; row++) {
        const ls_text *fields;
        ls_status status = ls_table_next(table, &fields);
        if (fuzz_ok(status) ? !fields : status != LS_ERR_BAD_ROW)
            return status == LS_OK;
        FUZZ_CHECK(ls_table_line(table) >= 1);
        for (size_t column = 0; status == LS_OK && column < columns; column++)
            read_field(table, fields, column, &numbers);
    }
    return true;
}

/* The input's name is TASK/FILE. The trainer is what reads labels and tags. */
static void read_for_task(const fuzz_input *given) {
    static ls_model *model;
    model = model ? model : load_fixture("stored/base");
    settings flags;
    settings_init(&flags);
    char name[32];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(given->name, "/"), given->name);
    flags.recipe.task = name;
    flags.file = given->file.text;
    flags.skip_bad_rows = given->body.size % 2;
    flags.layout.threads = 1;
    labelled_file file = training_file_read(&flags, model);
    flags.recipe.task = task_name(file.kind);
    ls_trainer *trainer;
    fuzz_ok(ls_trainer_create(&trainer, model, file.dataset, NULL, &flags.recipe, &flags.layout));
    ls_trainer_free(trainer);
    labelled_file_free(&file);
}

static void read_subset(const fuzz_input *given) {
    full_recipe full = {0};
    recipe_read_subset(&full, given->file.text, 100);
    recipe_free(&full);
}

static bool accepts(const fuzz_input *given) {
    if (fuzz_name_has(given, "subset"))
        return fuzz_survives(read_subset, given);
    if (fuzz_name_has(given, "/"))
        return !memchr(given->body.data, GZIP_START, LS_MIN(given->body.size, (size_t)1)) &&
               fuzz_survives(read_for_task, given);
    bool accepted = false;
    for (size_t i = 0; i < LS_COUNT(ways); i++) {
        ls_table_options options = *ways[i];
        options.size = sizeof options;
        ls_table *table;
        accepted |= fuzz_ok(ls_table_open(&table, given->file.text, &options)) && read_rows(table);
        ls_table_close(table);
    }
    return accepted;
}

const fuzz_target fuzz_tables = {
    .name = "tables", .accepts = accepts, .seeds = (const fuzz_seeds[]){{"stored/paused", "*.csv"}, {0}}};
