#include "support/task_runs.h"

#include "support/tags.h"

#include <stdio.h>

static const char *phrase(size_t index) {
    static const char *const phrases[] = {"the old river bank",        "cat",      "we like dogs",
                                          "the cat , the dogs and we", "old dogs", "a bank",
                                          "like the river we like"};
    return phrases[index % LS_COUNT(phrases)];
}

static ls_status add_row(ls_dataset *data, const char *kind, size_t row) {
    char numbered[64];
    snprintf(numbered, sizeof numbered, "%s %c", phrase(row), (int)('a' + row));
    ls_text texts[] = {text_of(numbered), text_of(phrase(row * 3 + 1))},
            labels[] = {{&"abc"[row % 3], 1}, {"d", 1}};
    static const char *const images[] = {LS_FIXTURES "/images/kinds/rgb.jpg",
                                         LS_FIXTURES "/images/kinds/grey.jpg",
                                         LS_FIXTURES "/images/kinds/cmyk.jpg"};
    if (strcmp(kind, "images") == 0)
        return ls_dataset_add_images(data, &images[row % 3], (const char *[]){row % 2 ? "odd" : "even"}, 1,
                                     &plan.layout);
    if (strcmp(kind, "scored") == 0)
        return ls_dataset_add_scored(data, texts, 2, (double)(row % 5), row);
    if (strcmp(kind, "labels") == 0)
        return ls_dataset_add_texts(data, texts, 1, labels, 1 + row % 2, row);
    if (strcmp(kind, "words") != 0)
        return ls_dataset_add_texts(data, texts, strcmp(kind, "pairs") == 0 ? 2 : 1, NULL, 0, row);
    word_list words = words_of(numbered), tags = words;
    for (size_t i = 0; i < words.count; i++)
        tags.items[i] = text_of(words.items[i].size > 3 ? "B-LONG" : "O");
    add_sentence(data, &words, &tags, &(uint64_t){1});
    return LS_OK;
}

void use_task(const char *task, const char *model, const char *kind_of_row) {
    ls_model_free(plan.model);
    plan.model = load_fixture(model);
    plan.recipe.task = task;
    ls_dataset **both[] = {&plan.train, &plan.eval};
    for (size_t i = 0; i < LS_COUNT(both); i++) {
        ls_dataset_free(*both[i]);
        assert_ok(ls_dataset_create(both[i], task));
        for (size_t row = 0; row < TASK_ROWS; row++)
            assert_ok(add_row(*both[i], kind_of_row, row));
    }
}
