/* Names, folders and a cache that is already filled. These hold with and without LOCKSTEP_DOWNLOADS. */
#include "support/mock_hub.h"

#include <lockstep/hub.h>

#include <dlfcn.h>
#include <stdlib.h>

#define REPOSITORY "/models--owner--model"

static char folder[PATH_MAX];

static ls_status resolve(const char *model, ls_hub_options options) {
    options.size = sizeof options;
    return ls_hub_resolve(model, &options, folder, sizeof folder);
}

static void put(const char *root, const char *area, const char *name, const char *text) {
    ls_path path;
    assert_ok(ls_path_format(&path, "%s" REPOSITORY "/%s/%s", root, area, name));
    scratch_file(path.text, text, strlen(text));
}

static void cache_essentials(const char *root) {
    put(root, "refs", "main", MOCK_COMMIT);
    put(root, "snapshots/" MOCK_COMMIT, "config.json", "{}");
    put(root, "snapshots/" MOCK_COMMIT, "vocab.txt", "a");
    put(root, "snapshots/" MOCK_COMMIT, "model.safetensors", "weights");
}

static void cache_whole_model(const char *root) {
    static const char *const absent[] = {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
                                         "added_tokens.json", "modules.json"};
    cache_essentials(root);
    for (size_t i = 0; i < LS_COUNT(absent); i++)
        put(root, ".no_exist/" MOCK_COMMIT, absent[i], "");
}

static void assert_resolved_under(const char *root) {
    ls_path want;
    assert_ok(ls_path_format(&want, "%s" REPOSITORY "/snapshots/" MOCK_COMMIT, scratch_path(root).text));
    assert_string_equal(folder, want.text);
}

static void a_folder_is_used_as_it_is(void **state) {
    (void)state;
    assert_ok(ls_hub_resolve(LS_SOURCE_DIR, NULL, folder, sizeof folder));
    assert_string_equal(folder, LS_SOURCE_DIR);
    assert_fails(ls_hub_resolve(LS_SOURCE_DIR, NULL, folder, strlen(LS_SOURCE_DIR)), LS_ERR_ARGUMENT,
                 "does not fit");
    assert_fails(ls_hub_resolve(LS_SOURCE_DIR "/LICENSE", NULL, folder, sizeof folder), LS_ERR_ARGUMENT,
                 "is a file");
    assert_fails(ls_hub_resolve("", NULL, folder, sizeof folder), LS_ERR_ARGUMENT, "name or folder");
}

static void bad_names_and_revisions_never_reach_the_hub(void **state) {
    static const char *const names[] = {"./modle", "/no/such", "no-such/", "a/b/c", "../no-such", "~/model",
                                        "a--b",    "a/b..c",   "a b",      "a/b?c", "-a",         "café"};
    for (size_t i = 0; i < LS_COUNT(names); i++)
        assert_fails(resolve(names[i], (ls_hub_options){0}), LS_ERR_NOT_FOUND, "there is no folder");
    static const char *const revisions[] = {"", "..", "../../x", "/x", "a/../b", "a\nb"};
    for (size_t i = 0; i < LS_COUNT(revisions); i++)
        assert_fails(resolve(MOCK_MODEL, (ls_hub_options){.revision = revisions[i]}), LS_ERR_ARGUMENT,
                     "not a valid branch");
    assert_int_equal(((mock_hub *)*state)->requests, 0);
}

static void a_cached_model_needs_neither_the_network_nor_libcurl(void **state) {
    cache_whole_model("whole");
    setenv("HF_HUB_CACHE", scratch_path("whole").text, 1);
    assert_ok(resolve(MOCK_MODEL, (ls_hub_options){0}));
    assert_resolved_under("whole");
    assert_ok(resolve(MOCK_MODEL, (ls_hub_options){.revision = MOCK_COMMIT}));
    assert_resolved_under("whole");
    assert_int_equal(((mock_hub *)*state)->requests, 0);
    assert_null(dlopen("libcurl.so.4", RTLD_LAZY | RTLD_NOLOAD));
}

static void each_cache_variable_overrides_those_before_it(void **state) {
    (void)state;
    static const struct {
        const char *name, *value, *root;
    } variables[] = {{"XDG_CACHE_HOME", "", "user/.cache/huggingface/hub"},
                     {"XDG_CACHE_HOME", "~/xdg", "user/xdg/huggingface/hub"},
                     {"HF_HOME", "~/hf", "user/hf/hub"},
                     {"HUGGINGFACE_HUB_CACHE", "~/old", "user/old"},
                     {"HF_HUB_CACHE", "~/new", "user/new"}};
    unsetenv("HF_HOME");
    setenv("HOME", scratch_path("user").text, 1);
    for (size_t i = 0; i < LS_COUNT(variables); i++) {
        cache_whole_model(variables[i].root);
        setenv(variables[i].name, variables[i].value, 1);
        assert_ok(resolve(MOCK_MODEL, (ls_hub_options){0}));
        assert_resolved_under(variables[i].root);
    }
}

static void offline_the_essential_files_are_enough(void **state) {
    cache_essentials("partial");
    setenv("HF_HUB_CACHE", scratch_path("partial").text, 1);
    assert_ok(resolve(MOCK_MODEL, (ls_hub_options){.offline = true, .refresh = true}));
    setenv("TRANSFORMERS_OFFLINE", "1", 1);
    assert_ok(resolve(MOCK_MODEL, (ls_hub_options){0}));
    unsetenv("TRANSFORMERS_OFFLINE");
    setenv("HF_HUB_OFFLINE", "True", 1);
    assert_ok(resolve(MOCK_MODEL, (ls_hub_options){0}));
    assert_resolved_under("partial");
    assert_int_equal(((mock_hub *)*state)->requests, 0);
}

static void offline_what_the_cache_lacks_is_named(void **state) {
    (void)state;
    const ls_hub_options offline = {.offline = true};
    setenv("HF_HUB_CACHE", scratch_path("lacking").text, 1);
    assert_fails(resolve(MOCK_MODEL, offline), LS_ERR_NOT_FOUND, "there is no folder " MOCK_MODEL);
    assert_non_null(strstr(ls_last_error(), LS_DOWNLOADS ? "offline mode" : "built without downloads"));
    put("lacking", "refs", "main", "../../..");
    assert_fails(resolve(MOCK_MODEL, offline), LS_ERR_NOT_FOUND, "no revision main");
    put("lacking", "refs", "main", MOCK_COMMIT "\n");
    assert_fails(resolve(MOCK_MODEL, offline), LS_ERR_NOT_FOUND, "has no config.json");
    put("lacking", "snapshots/" MOCK_COMMIT, "config.json", "{}");
    assert_fails(resolve(MOCK_MODEL, offline), LS_ERR_NOT_FOUND, "has no tokenizer.json");
    put("lacking", "snapshots/" MOCK_COMMIT, "tokenizer.json", "{}");
    assert_fails(resolve(MOCK_MODEL, offline), LS_ERR_NOT_FOUND, "has no model.safetensors");
    assert_ok(resolve(MOCK_MODEL, (ls_hub_options){.offline = true, .tokenizer_only = true}));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HUB_TEST(a_folder_is_used_as_it_is),
        HUB_TEST(bad_names_and_revisions_never_reach_the_hub),
        HUB_TEST(a_cached_model_needs_neither_the_network_nor_libcurl),
        HUB_TEST(each_cache_variable_overrides_those_before_it),
        HUB_TEST(offline_the_essential_files_are_enough),
        HUB_TEST(offline_what_the_cache_lacks_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
