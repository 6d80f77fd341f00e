/* Finding a target's inputs, and turning one into files. */
#include "fuzz/fuzz.h"

#include <glob.h>

const fuzz_target *const fuzz_targets[] = {
#if LS_DOWNLOADS
    &fuzz_hub,
#endif
#if LS_SERVE
    &fuzz_requests,
#endif
    &fuzz_command,  &fuzz_binary, &fuzz_runs, &fuzz_models, &fuzz_tokenizers, &fuzz_tables, NULL};

/* The cache and a run make a file's folder before they write it, so a name that escapes stops here. */
ls_status __real_ls_make_folders(const char *path);
ls_status __wrap_ls_make_folders(const char *path);
ls_status __wrap_ls_make_folders(const char *path) {
    ls_path scratch = scratch_path(""), slashed;
    LS_TRY(ls_path_format(&slashed, "%s/", path));
    size_t length = strlen(scratch.text);
    FUZZ_CHECK(strncmp(slashed.text, scratch.text, length) == 0 &&
               !strstr(slashed.text + length - 1, "/../"));
    return __real_ls_make_folders(path);
}

bool fuzz_ok(ls_status status) {
    FUZZ_CHECK(status != LS_ERR_INTERNAL);
    FUZZ_CHECK(status == LS_OK || *ls_last_error());
    return status == LS_OK;
}

/* Its name in the scratch folder. Copying takes longer than most inputs do, so a copy is used again. */
static ls_path copy_of(const char *fixture, bool afresh) {
    ls_path copy;
    assert_ok(ls_path_format(&copy, "%s%s", afresh ? "changing-" : "lasting-", fixture));
    for (char *slash = copy.text; (slash = strchr(slash, '/'));)
        *slash = '-';
    if (strcmp(fixture, "-") != 0 && (afresh || !ls_is_folder(scratch_path(copy.text).text)))
        copy_whole_fixture(fixture, copy.text);
    return copy;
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
    ls_path copy = copy_of(heading.text, target->changes_folder), original = scratch_path("original");
    assert_ok(ls_path_format(&inner, "%s/%s", copy.text, space + 1));
    fuzz_input laid = {.name = space + 1,
                       .body = {end + 1, bytes.size - (size_t)(end + 1 - bytes.data)},
                       .folder = scratch_path(copy.text),
                       .file = scratch_path(inner.text)};
    bool replaces = rename(laid.file.text, original.text) == 0;
    scratch_file(inner.text, laid.body.data, laid.body.size);
    ls_clear_error();
    bool accepted = target->accepts(&laid);
    unlink(laid.file.text);
    if (replaces && !target->changes_folder)
        FUZZ_CHECK(rename(original.text, laid.file.text) == 0);
    return accepted;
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
