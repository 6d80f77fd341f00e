#include "support/mock_hub.h"

#include <lockstep/hub.h>

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* The hashes are from `git hash-object` and sha256sum. */
#define CONFIG "{\"model_type\":\"bert\"}"
#define CONFIG_HASH "3967ff7fee9d40eb77abadd6a292230496ca9f24"
#define WEIGHTS "thirty-two bytes of fake weights"
#define WEIGHTS_HASH "d7c1061ffe5fdc354c3c3318190f599d4c5f52ecc41d27b23e087759aaa29647"
#define PARTIAL "blobs/" WEIGHTS_HASH ".incomplete"
#define SNAPSHOT "snapshots/" MOCK_COMMIT "/"
#define NEXT_COMMIT "ffffffffffffffffffffffffffffffffffffffff"

static const ls_hub_options plain = {0};
static char folder[PATH_MAX];

static ls_status resolve_named(const char *model, ls_hub_options options) {
    options.size = sizeof options;
    return ls_hub_resolve(model, &options, folder, sizeof folder);
}

static ls_status resolve(ls_hub_options options) {
    return resolve_named(MOCK_MODEL, options);
}

static ls_path in_home(const char *area, const char *name) {
    ls_path path;
    assert_ok(ls_path_format(&path, "%s/%s%s", getenv("HF_HOME"), area, name));
    return path;
}

static ls_path cached(const char *name) {
    return in_home("hub/models--owner--model/", name);
}

static void write_text(ls_path path, const char *text) {
    scratch_file(path.text + strlen(scratch_path("").text), text, strlen(text));
}

static void assert_cached(const char *name, const char *want) {
    char *text;
    size_t size;
    assert_ok(ls_read_file(cached(name).text, 4096, &text, &size));
    assert_string_equal(text, want);
    ls_free(text);
}

static void assert_not_cached(const char *name) {
    assert_int_equal(access(cached(name).text, F_OK), -1);
}

/* Returns the weights. */
static mock_file *publish(mock_hub *hub) {
    strcpy(mock_hub_put(hub, "config.json", CONFIG)->etag, CONFIG_HASH);
    mock_hub_put(hub, "tokenizer.json", "{}");
    mock_file *weights = mock_hub_put(hub, "model.safetensors", WEIGHTS);
    strcpy(weights->etag, WEIGHTS_HASH);
    weights->in_storage = true;
    return weights;
}

static void a_download_has_the_layout_of_huggingface_hub(void **state) {
    mock_hub *hub = *state;
    publish(hub);
    assert_ok(resolve(plain));
    assert_string_equal(folder, cached("snapshots/" MOCK_COMMIT).text);
    assert_cached("refs/main", MOCK_COMMIT);
    assert_cached("blobs/" CONFIG_HASH, CONFIG);
    assert_cached(SNAPSHOT "model.safetensors", WEIGHTS);
    assert_cached(".no_exist/" MOCK_COMMIT "/modules.json", "");
    assert_not_cached(PARTIAL);
    char target[PATH_MAX] = {0};
    assert_true(readlink(cached(SNAPSHOT "model.safetensors").text, target, sizeof target) > 0);
    assert_string_equal(target, "../../blobs/" WEIGHTS_HASH);
    assert_int_equal(hub->requests_by_branch, 1); /* the rest name the commit */

    hub->requests = 0;
    assert_ok(resolve(plain));
    assert_int_equal(hub->requests, 0);
}

static void shards_and_sentence_modules_are_fetched(void **state) {
    static const struct {
        const char *in_url, *on_disk, *text;
    } files[] = {
        {"config.json", SNAPSHOT "config.json", CONFIG},
        {"vocab.txt", SNAPSHOT "vocab.txt", "words"},
        {"tokenizer_config.json", SNAPSHOT "tokenizer_config.json", "1"},
        {"special_tokens_map.json", SNAPSHOT "special_tokens_map.json", "2"},
        {"added_tokens.json", SNAPSHOT "added_tokens.json", ""},
        {"sentence_bert_config.json", SNAPSHOT "sentence_bert_config.json", "3"},
        {"config_sentence_transformers.json", SNAPSHOT "config_sentence_transformers.json", "4"},
        {"modules.json", SNAPSHOT "modules.json",
         "[{\"path\":\"\"},{\"path\":\"1_Pooling\"},{\"path\":\"2_Dense\",\"type\":\"a.Dense\"},{\"path\":"
         "\"3\"}]"},
        {"1_Pooling/config.json", SNAPSHOT "1_Pooling/config.json", "5"},
        {"2_Dense/config.json", SNAPSHOT "2_Dense/config.json", "6"},
        {"2_Dense/model.safetensors", SNAPSHOT "2_Dense/model.safetensors", "7"},
        {"model.safetensors.index.json", SNAPSHOT "model.safetensors.index.json",
         "{\"weight_map\":{\"a\":\"one\",\"b\":\"two #2?\",\"c\":\"one\"}}"},
        {"one", SNAPSHOT "one", "8"},
        {"two%20%232%3F", SNAPSHOT "two #2?", "9"},
    };
    for (size_t i = 0; i < LS_COUNT(files); i++)
        mock_hub_put(*state, files[i].in_url, files[i].text);
    assert_ok(resolve((ls_hub_options){.tokenizer_only = true}));
    assert_not_cached(SNAPSHOT "one");
    assert_not_cached(SNAPSHOT "2_Dense/model.safetensors");
    assert_ok(resolve(plain));
    for (size_t i = 0; i < LS_COUNT(files); i++)
        assert_cached(files[i].on_disk, files[i].text);
}

static void a_partial_snapshot_is_completed_and_never_used_silently(void **state) {
    mock_file *weights = publish(*state), *modules = mock_hub_put(*state, "modules.json", "[]");
    write_text(cached("refs/main"), MOCK_COMMIT);
    write_text(cached(SNAPSHOT "config.json"), CONFIG);
    write_text(cached(SNAPSHOT "tokenizer.json"), "{}");
    write_text(cached(SNAPSHOT "model.safetensors"), WEIGHTS);
    modules->head = "503 Busy\r\nRetry-After: 0";
    assert_fails(resolve(plain), LS_ERR_NETWORK, "set HF_HUB_OFFLINE=1");
    modules->head = NULL;
    assert_ok(resolve(plain));
    assert_cached(SNAPSHOT "modules.json", "[]");
    assert_int_equal(weights->downloads, 0);
}

static void refresh_moves_to_the_newest_commit_only_once_it_is_whole(void **state) {
    mock_hub *hub = *state;
    mock_file *weights = publish(hub);
    assert_ok(resolve(plain));
    hub->commit = NEXT_COMMIT;
    mock_file *tokenizer = mock_hub_put(hub, "tokenizer.json", "newer");
    tokenizer->head = "400 Bad Request";
    assert_fails(resolve((ls_hub_options){.refresh = true}), LS_ERR_NETWORK, "tokenizer.json of " MOCK_MODEL);
    assert_ok(resolve(plain));
    assert_string_equal(folder, cached("snapshots/" MOCK_COMMIT).text);

    tokenizer->head = NULL;
    assert_ok(resolve((ls_hub_options){.refresh = true}));
    assert_cached("refs/main", NEXT_COMMIT);
    assert_cached("snapshots/" NEXT_COMMIT "/tokenizer.json", "newer");
    assert_cached("snapshots/" NEXT_COMMIT "/model.safetensors", WEIGHTS);
    assert_int_equal(weights->downloads, 1);
}

static void branches_commits_and_renamed_models_resolve(void **state) {
    mock_hub *hub = *state;
    publish(hub);
    assert_ok(resolve_named("old-name", plain));
    assert_non_null(strstr(folder, "/models--old-name/"));
    assert_ok(resolve((ls_hub_options){.revision = MOCK_COMMIT}));
    assert_not_cached("refs");
    hub->branch = "refs%2Fpr%2F1";
    assert_ok(resolve((ls_hub_options){.revision = "refs/pr/1"}));
    assert_cached("refs/refs/pr/1", MOCK_COMMIT);
    assert_fails(resolve((ls_hub_options){.revision = "v9"}), LS_ERR_NOT_FOUND, "no such revision");
}

static void a_model_that_cannot_be_had_is_explained(void **state) {
    assert_fails(resolve_named("runs/modle", plain), LS_ERR_NOT_FOUND, "there is no folder runs/modle");
    assert_non_null(strstr(ls_last_error(), "HF_TOKEN (HTTP 401: Invalid ?username)"));
    assert_int_equal(access(in_home("", "").text, F_OK), -1);
    assert_fails(resolve(plain), LS_ERR_NOT_FOUND, "has no config.json");
    mock_hub_put(*state, "config.json", CONFIG)->head = "403 Forbidden\r\nX-Error-Code: GatedRepo";
    assert_fails(resolve(plain), LS_ERR_NOT_FOUND, "gated");
    mock_hub_put(*state, "config.json", CONFIG);
    mock_hub_put(*state, "vocab.txt", "words");
    mock_file *pickle = mock_hub_put(*state, "pytorch_model.bin", "PK");
    assert_fails(resolve(plain), LS_ERR_UNSUPPORTED, "save_pretrained");
    assert_int_equal(pickle->downloads, 0);
}

static void the_token_goes_to_the_hub_and_nowhere_else(void **state) {
    mock_hub *hub = *state;
    mock_file *weights = publish(hub);
    hub->token = "made-up\r\n";
    write_text(in_home("", "token"), "made-up\n");
    assert_ok(resolve(plain));
    assert_int_equal(weights->downloads, 1);
    assert_int_equal(hub->tokens_at_storage, 0);

    const ls_hub_options refresh = {.refresh = true};
    setenv("HF_TOKEN", "another", 1);
    assert_fails(resolve(refresh), LS_ERR_NOT_FOUND, "your token gives no access");
    setenv("HF_TOKEN", "made-up\r\nX-Extra: 1", 1);
    assert_fails(resolve(refresh), LS_ERR_ARGUMENT, "the token in HF_TOKEN");
    setenv("HF_TOKEN", "made-up", 1);
    assert_ok(resolve(refresh));
    setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
    assert_fails(resolve(refresh), LS_ERR_NOT_FOUND, "needs HF_TOKEN");
}

static void a_broken_transfer_is_retried_from_where_it_stopped(void **state) {
    static const struct {
        mock_fault fault;
        int faults;
        size_t last_offset;
    } cases[] = {{MOCK_CUT, 6, 6 * MOCK_PIECE}, /* more than the limit of tries, but each brings bytes */
                 {MOCK_STALL, 1, MOCK_PIECE},
                 {MOCK_CUT_NO_RANGE, 1, MOCK_PIECE},
                 {MOCK_BUSY, 4, 0}};
    setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1", 1);
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        mock_file *weights = publish(*state);
        weights->fault = cases[i].fault;
        weights->faults = cases[i].faults;
        assert_ok(resolve(plain));
        assert_cached(SNAPSHOT "model.safetensors", WEIGHTS);
        assert_int_equal(weights->downloads, cases[i].faults + 1);
        assert_int_equal(weights->last_offset, cases[i].last_offset);
        assert_int_equal(unlink(cached("blobs/" WEIGHTS_HASH).text), 0); /* its link now leads nowhere */
    }
}

static void retries_come_to_an_end(void **state) {
    mock_file *weights = publish(*state);
    weights->fault = MOCK_BUSY;
    weights->faults = 100;
    assert_fails(resolve(plain), LS_ERR_NETWORK, "HTTP 503 (tried 5 times)");
    assert_int_equal(weights->downloads, 5);
    assert_not_cached("refs/main");
}

static void bytes_left_by_an_earlier_run_are_used_only_if_right(void **state) {
    static const struct {
        const char *left;
        int downloads;
        size_t last_offset;
    } cases[] = {{"thirty", 1, 6}, {"twenty", 2, 0}, {WEIGHTS, 0, 0}, {WEIGHTS " and more", 1, 0}};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        mock_file *weights = publish(*state);
        write_text(cached(PARTIAL), cases[i].left);
        assert_ok(resolve(plain));
        assert_cached(SNAPSHOT "model.safetensors", WEIGHTS);
        assert_int_equal(weights->downloads, cases[i].downloads);
        assert_int_equal(weights->last_offset, cases[i].last_offset);
        assert_int_equal(unlink(cached("blobs/" WEIGHTS_HASH).text), 0);
    }
}

/* A web server may make its etags of a file's time and size. */
static void files_that_share_an_etag_that_is_no_hash_stay_apart(void **state) {
    mock_hub *hub = *state;
    publish(hub);
    strcpy(mock_hub_put(hub, "tokenizer.json", "{}")->etag, "6592aa00-2");
    strcpy(mock_hub_put(hub, "added_tokens.json", "[]")->etag, "6592aa00-2");
    assert_ok(resolve(plain));
    assert_cached(SNAPSHOT "tokenizer.json", "{}");
    assert_cached(SNAPSHOT "added_tokens.json", "[]");
}

static void wrong_bytes_never_enter_the_cache(void **state) {
    mock_hub *hub = *state;
    mock_file *weights = publish(hub);
    strcpy(mock_hub_put(hub, "config.json", "{}")->etag, CONFIG_HASH);
    assert_fails(resolve(plain), LS_ERR_NETWORK, "do not have the hash " CONFIG_HASH);
    assert_not_cached("blobs/" CONFIG_HASH);
    publish(hub)->text = "thirty-two bytes of evil weights";
    assert_fails(resolve(plain), LS_ERR_NETWORK, "do not have the hash " WEIGHTS_HASH);
    publish(hub)->size = "33";
    assert_fails(resolve(plain), LS_ERR_NETWORK, "32 of 33 bytes");
    publish(hub)->size = "31";
    assert_fails(resolve(plain), LS_ERR_NETWORK, "more than the 31 bytes");
    assert_not_cached(PARTIAL);
    write_text(cached(PARTIAL), "thirty");
    publish(hub)->fault = MOCK_WRONG_RANGE;
    weights->faults = 1;
    assert_fails(resolve(plain), LS_ERR_NETWORK, "wrong part");
    assert_not_cached("blobs/" WEIGHTS_HASH);

    publish(hub)->size = ""; /* the hash alone is check enough */
    assert_ok(resolve(plain));
    assert_cached(SNAPSHOT "model.safetensors", WEIGHTS);
}

static void names_from_the_server_cannot_leave_the_cache(void **state) {
    static const struct {
        const char *head, *words;
    } replies[] = {
        {"200 OK\r\nETag: a", "no valid X-Repo-Commit"},
        {"200 OK\r\nX-Repo-Commit: ../../out\r\nETag: a", "no valid X-Repo-Commit"},
        {"200 OK\r\nX-Repo-Commit: " NEXT_COMMIT "\r\nETag: a", "answered for commit " NEXT_COMMIT},
        {"200 OK\r\nX-Repo-Commit: " MOCK_COMMIT, "no valid ETag"},
        {"200 OK\r\nX-Repo-Commit: " MOCK_COMMIT "\r\nETag: \"../../out\"", "no valid ETag"},
        {"200 OK\r\nX-Repo-Commit: " MOCK_COMMIT "\r\nETag: ..", "no valid ETag"},
        {"302 Found\r\nLocation: file://" LS_SOURCE_DIR "/LICENSE", "not HTTPS"},
        {"302 Found\r\nLocation: config.json", "more than 10 times"},
    };
    mock_hub *hub = *state;
    mock_file *config = mock_hub_put(hub, "config.json", CONFIG);
    for (size_t i = 0; i < LS_COUNT(replies); i++) {
        config->head = replies[i].head;
        assert_fails(resolve((ls_hub_options){.revision = MOCK_COMMIT}), LS_ERR_NETWORK, replies[i].words);
    }
    config->head = NULL;
    mock_hub_put(hub, "vocab.txt", "words");
    mock_hub_put(hub, "model.safetensors.index.json", "{\"weight_map\":{\"a\":\"../../out\"}}");
    assert_fails(resolve(plain), LS_ERR_FORMAT, "inside the folder");
    hub->commit = NEXT_COMMIT;
    mock_hub_put(hub, "modules.json", "[{\"path\":\"../../out\"}]");
    assert_fails(resolve(plain), LS_ERR_FORMAT, "inside the model's folder");
    assert_not_cached("out");
}

typedef struct watcher {
    uint64_t cancel_at;
    int completions;
} watcher;

static bool watch_weights(void *user, const char *file, uint64_t done, uint64_t total) {
    watcher *seen = user;
    if (strcmp(file, "model.safetensors") != 0)
        return true;
    assert_int_equal(total, strlen(WEIGHTS));
    seen->completions += done == total;
    return done < seen->cancel_at;
}

static void a_cancelled_download_resumes_and_reports_its_end_once(void **state) {
    mock_file *weights = publish(*state);
    weights->fault = MOCK_STALL;
    weights->faults = 1;
    watcher seen = {.cancel_at = MOCK_PIECE};
    const ls_hub_options options = {.progress = watch_weights, .user = &seen};
    assert_fails(resolve(options), LS_ERR_CANCELLED, "cancelled");
    assert_not_cached(SNAPSHOT "model.safetensors");
    seen.cancel_at = UINT64_MAX;
    assert_ok(resolve(options));
    assert_int_equal(weights->last_offset, MOCK_PIECE);
    assert_int_equal(seen.completions, 1);
}

static void the_lock_of_huggingface_hub_is_waited_for(void **state) {
    mock_file *weights = publish(*state);
    ls_path lock = in_home("hub/.locks/models--owner--model/", WEIGHTS_HASH ".lock");
    write_text(lock, "");
    int fd = open(lock.text, O_RDWR | O_CLOEXEC);
    assert_int_equal(flock(fd, LOCK_EX), 0);
    watcher seen = {.cancel_at = 0};
    assert_fails(resolve((ls_hub_options){.progress = watch_weights, .user = &seen}), LS_ERR_CANCELLED,
                 "cancelled");
    assert_not_cached(SNAPSHOT "model.safetensors");
    assert_int_equal(weights->downloads, 0);
    close(fd);
    assert_ok(resolve(plain));
}

static void processes_that_start_together_share_one_download(void **state) {
    mock_file *weights = publish(*state);
    weights->fault = MOCK_CUT; /* so that the first holds the lock for a while */
    weights->faults = 1;
    int gate[2];
    assert_int_equal(pipe(gate), 0);
    pid_t children[4];
    for (size_t i = 0; i < LS_COUNT(children); i++) {
        children[i] = fork();
        if (children[i] == 0) {
            close(gate[1]);
            _exit(read(gate[0], &(char){0}, 1) == 0 ? (int)resolve(plain) : EXIT_FAILURE);
        }
    }
    close(gate[0]);
    close(gate[1]);
    for (size_t i = 0; i < LS_COUNT(children); i++) {
        int status;
        assert_int_equal(waitpid(children[i], &status, 0), children[i]);
        assert_int_equal(status, 0);
    }
    assert_cached(SNAPSHOT "model.safetensors", WEIGHTS);
    assert_int_equal(weights->downloads, 2);
}

static void a_full_disk_is_named_and_left_clean(void **state) {
    mock_file *weights = publish(*state);
    weights->size = "9000000000000000000";
    assert_fails(resolve(plain), LS_ERR_IO, "no space");
    assert_int_equal(weights->downloads, 0);

    /* A limit on file sizes makes a write fail half-way. */
    weights->size = NULL;
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MOCK_PIECE, usual.rlim_max});
    ls_status status = resolve(plain);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_fails(status, LS_ERR_IO, "cannot write");
    assert_not_cached(PARTIAL);
    assert_ok(resolve(plain));
}

static void a_build_without_downloads_says_so(void **state) {
    publish(*state);
    assert_fails(resolve(plain), LS_ERR_NOT_FOUND, "built without downloads");
    assert_int_equal(((mock_hub *)*state)->requests, 0);
}

int main(void) {
    const struct CMUnitTest with_downloads[] = {
        HUB_TEST(a_download_has_the_layout_of_huggingface_hub),
        HUB_TEST(shards_and_sentence_modules_are_fetched),
        HUB_TEST(a_partial_snapshot_is_completed_and_never_used_silently),
        HUB_TEST(refresh_moves_to_the_newest_commit_only_once_it_is_whole),
        HUB_TEST(branches_commits_and_renamed_models_resolve),
        HUB_TEST(a_model_that_cannot_be_had_is_explained),
        HUB_TEST(the_token_goes_to_the_hub_and_nowhere_else),
        HUB_TEST(a_broken_transfer_is_retried_from_where_it_stopped),
        HUB_TEST(retries_come_to_an_end),
        HUB_TEST(bytes_left_by_an_earlier_run_are_used_only_if_right),
        HUB_TEST(files_that_share_an_etag_that_is_no_hash_stay_apart),
        HUB_TEST(wrong_bytes_never_enter_the_cache),
        HUB_TEST(names_from_the_server_cannot_leave_the_cache),
        HUB_TEST(a_cancelled_download_resumes_and_reports_its_end_once),
        HUB_TEST(the_lock_of_huggingface_hub_is_waited_for),
        HUB_TEST(processes_that_start_together_share_one_download),
        HUB_TEST(a_full_disk_is_named_and_left_clean),
    };
    const struct CMUnitTest without_downloads[] = {HUB_TEST(a_build_without_downloads_says_so)};
    return LS_DOWNLOADS ? cmocka_run_group_tests(with_downloads, NULL, NULL)
                        : cmocka_run_group_tests(without_downloads, NULL, NULL);
}
