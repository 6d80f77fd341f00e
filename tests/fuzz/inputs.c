/* Finding a target's inputs, and turning one into files. */
#include "fuzz/fuzz.h"

#include <glob.h>

const fuzz_target *const fuzz_targets[] = {&fuzz_tables, &fuzz_tokenizers, &fuzz_models,   &fuzz_binary,
                                           &fuzz_runs,   &fuzz_command,    &fuzz_requests, NULL};

bool fuzz_ok(ls_status status) {
    FUZZ_CHECK(status != LS_ERR_INTERNAL);
    FUZZ_CHECK(status == LS_OK || *ls_last_error());
    return status == LS_OK;
}

bool fuzz_run(const fuzz_target *target, ls_text bytes) {
    const char *end = bytes.size ? memchr(bytes.data, '\n', bytes.size) : NULL;
    ls_path heading, inner;
    if (!end || ls_path_format(&heading, "%.*s", (int)(end - bytes.data), bytes.data) != LS_OK)
        return false;
    char *space = strchr(heading.text, ' ');
    if (!space || strstr(heading.text, ".."))
        return false;
    *space = '\0';
    fuzz_input laid = {.name = space + 1,
                       .body = {end + 1, bytes.size - (size_t)(end + 1 - bytes.data)},
                       .folder = scratch_path("input")};
    if (strcmp(heading.text, "-") != 0)
        copy_whole_fixture(heading.text, "input");
    assert_ok(ls_path_format(&inner, "input/%s", laid.name));
    laid.file = scratch_file(inner.text, laid.body.data, laid.body.size);
    ls_clear_error();
    return target->accepts(&laid);
}

static glob_t find(const char *folder, const char *pattern) {
    ls_path path;
    glob_t found = {0};
    assert_ok(ls_path_format(&path, "%s/%s", folder, pattern));
    int outcome = glob(path.text, GLOB_BRACE, NULL, &found);
    FUZZ_CHECK(outcome == 0 || outcome == GLOB_NOMATCH);
    return found;
}

/* With a `folder`, the file is a seed in it, and gets a heading. */
static void visit_file(const fuzz_target *target, const char *folder, const char *path, fuzz_visitor *visit) {
    ls_path heading = {""};
    char *body;
    size_t size;
    if (folder)
        assert_ok(
            ls_path_format(&heading, "%s %s\n", folder + sizeof LS_FIXTURES, path + strlen(folder) + 1));
    assert_ok(ls_read_file(path, SIZE_MAX, &body, &size));
    size_t start = strlen(heading.text);
    char *input = ls_alloc(start + size, 1);
    assert_non_null(input);
    memcpy(mempcpy(input, heading.text, start), body, size);
    visit(target, path, (ls_text){input, start + size}, folder != NULL);
    ls_free(input);
    ls_free(body);
}

void fuzz_each_input(const fuzz_target *target, fuzz_visitor *visit) {
    for (const fuzz_seeds *seeds = target->seeds; seeds->folders; seeds++) {
        glob_t folders = find(LS_FIXTURES, seeds->folders);
        size_t count = 0;
        for (size_t i = 0; i < folders.gl_pathc; i++) {
            glob_t files = find(folders.gl_pathv[i], seeds->files);
            for (size_t j = 0; j < files.gl_pathc; j++, count++)
                visit_file(target, folders.gl_pathv[i], files.gl_pathv[j], visit);
            globfree(&files);
        }
        FUZZ_CHECK(count > 0);
        globfree(&folders);
    }
    ls_path folder;
    assert_ok(ls_path_format(&folder, LS_SOURCE_DIR "/tests/fuzz/inputs/%s", target->name));
    glob_t kept = find(folder.text, "*");
    for (size_t i = 0; i < kept.gl_pathc; i++)
        visit_file(target, NULL, kept.gl_pathv[i], visit);
    globfree(&kept);
}
