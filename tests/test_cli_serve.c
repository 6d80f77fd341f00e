/* What the server answers: the bits of the commands, alone or in a crowd. */
#include "support/models.h"
#include "support/server.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ROWS = 1100, /* three batches */
    WIDTH = 40,  /* of the fixtures */
    CLIENTS = 32,
    ROUNDS = 8
};

#define EMBEDDINGS "/v1/embeddings"

static const char EMBEDDER[] = LS_FIXTURES "/bert-embedder", CLASSIFIER[] = LS_FIXTURES "/bert-classifier",
                  CROSS_ENCODER[] = LS_FIXTURES "/tasks/regressor";

static json_t *texts, *few_texts;

static int write_texts(void **state) {
    (void)state;
    unsetenv("LOCKSTEP_API_KEY");
    few_texts = json_loads(
        "[\"good film\", \"\", \" \", \"the \\\"bank\\\" \\\\ caf\\u00e9\\n\", \"a\\u0000b, [c]\", "
        "\"where is my card? I lost it in the river, on a day of rain, with the money and the old book, "
        "and the bank is not open\"]",
        JSON_ALLOW_NUL, NULL);
    texts = json_copy(few_texts);
    while (json_array_size(texts) < ROWS)
        json_array_append_new(texts, json_sprintf("the %zu book", json_array_size(texts) % 97));
    write_records("texts.jsonl", texts, NULL);
    write_records("few.jsonl", few_texts, NULL);
    return 0;
}

static int free_texts(void **state) {
    (void)state;
    json_decref(texts);
    json_decref(few_texts);
    return 0;
}

/* Takes over `fields`. Release the result with free(). */
static char *body_of(json_t *fields) {
    char *body = json_dumps(fields, 0);
    assert_non_null(body);
    json_decref(fields);
    return body;
}

static json_t *answer_to(const char *path, json_t *fields) {
    char *body = body_of(fields);
    const response *got = post(path, body);
    free(body);
    return assert_answered(got);
}

#define lines_of(...) parse_lines(assert_succeeds(run_lockstep(__VA_ARGS__))->out)

/* Takes over `lines`. */
static void assert_results(const json_t *answer, json_t *lines) {
    assert_true(json_array_size(lines) > 0);
    assert_true(json_equal(json_object_get(answer, "results"), lines));
    json_decref(lines);
}

static const json_t *embedding_at(const json_t *answer, size_t index) {
    const json_t *item = json_array_get(json_object_get(answer, "data"), index);
    assert_string_equal(string_at(item, "object"), "embedding");
    assert_true(number_at(item, "index") == (double)index);
    return json_object_get(item, "embedding");
}

static void embeddings_are_those_of_the_command(void **state) {
    (void)state;
    json_t *lines =
        lines_of("embed", "--model", EMBEDDER, "texts.jsonl", "--prompt-name=query", "--precision=bf16");
    server_start("--model", EMBEDDER, "--prompt-name=query", "--precision=bf16", "--micro-batch=7");
    json_t *answer = answer_to(EMBEDDINGS, json_pack("{sOsssssisn}", "input", texts, "model", "any", "user",
                                                     "u", "dimensions", WIDTH, "encoding_format"));
    assert_string_equal(string_at(answer, "object"), "list");
    assert_string_equal(string_at(answer, "model"), EMBEDDER);
    assert_int_equal(json_array_size(json_object_get(answer, "data")), ROWS);
    for (size_t row = 0; row < ROWS; row++)
        assert_true(
            json_equal(embedding_at(answer, row), json_object_get(json_array_get(lines, row), "embedding")));

    answer = assert_answered(post(EMBEDDINGS, "{\"input\": \"good film\", \"encoding_format\": \"float\"}"));
    assert_true(json_equal(embedding_at(answer, 0), json_object_get(json_array_get(lines, 0), "embedding")));
    assert_contains(server_stop()->err, "1 text was cut at the maximum length");
    json_decref(lines);
}

static void base64_holds_the_bytes_of_the_commands_matrix(void **state) {
    (void)state;
    write_scratch("one.txt", "good film\n");
    assert_succeeds(run_lockstep("embed", "--model", EMBEDDER, "one.txt", "--out=one.npy"));
    size_t size, row_size = WIDTH * sizeof(float);
    char *matrix = read_scratch("one.npy", &size);
    scratch_file("row", matrix + size - row_size, row_size);
    launch encoder = {ARGUMENTS("--wrap=0", "row"), .program = "/usr/bin/base64"};
    char *expected = ls_format("%s", assert_succeeds(command_wait(command_start(encoder)))->out);

    server_start("--model", EMBEDDER);
    json_t *answer = assert_answered(
        post(EMBEDDINGS, "{\"input\": [\"a\", \"good film\"], \"encoding_format\": \"base64\"}"));
    assert_string_equal(json_string_value(embedding_at(answer, 1)), expected);
    server_stop();
    ls_free(expected);
    ls_free(matrix);
}

static void usage_counts_the_tokens_that_the_model_reads(void **state) {
    (void)state;
    server_start("--model", EMBEDDER, "--max-length=6");
    json_t *usage = json_object_get(
        assert_answered(post(EMBEDDINGS, "{\"input\": [\"good film\", \"\", \"a b c d e f g\"]}")), "usage");
    assert_true(number_at(usage, "prompt_tokens") == 4 + 2 + 6);
    assert_true(number_at(usage, "total_tokens") == 4 + 2 + 6);
    server_stop();
}

static void token_ids_stand_for_their_text_or_are_refused(void **state) {
    (void)state;
    json_t *lines = lines_of("tokenize", "--model", EMBEDDER, "few.jsonl"), *lists = json_array();
    for (size_t i = 0; i < json_array_size(lines); i++)
        json_array_append(lists, json_object_get(json_array_get(lines, i), "ids"));
    json_t *first = json_array_get(lists, 0);
    server_start("--model", EMBEDDER);
    json_t *expected = json_incref(answer_to(EMBEDDINGS, json_pack("{sO}", "input", few_texts)));
    assert_true(json_equal(answer_to(EMBEDDINGS, json_pack("{sO}", "input", lists)), expected));
    json_t *answer = answer_to(EMBEDDINGS, json_pack("{sO}", "input", first));
    assert_int_equal(json_array_size(json_object_get(answer, "data")), 1);
    assert_true(json_equal(embedding_at(answer, 0), embedding_at(expected, 0)));

    json_t *bare = json_copy(first), *foreign = json_copy(first);
    json_array_remove(bare, 0);
    json_array_set_new(foreign, 1, json_integer(100000));
    json_t *wrong[] = {bare, foreign};
    for (size_t i = 0; i < LS_COUNT(wrong); i++) {
        char *body = body_of(json_pack("{s[Oo]}", "input", first, wrong[i]));
        assert_error(post(EMBEDDINGS, body), 400, "input[1] is not what this model's tokenizer");
        free(body);
    }
    server_stop();
    json_decref(expected);
    json_decref(lists);
    json_decref(lines);
}

/* Adds what the server says beyond the command. `documents` may be NULL. */
static json_t *as_served(json_t *lines, const json_t *documents) {
    size_t i;
    json_t *line;
    json_array_foreach(lines, i, line) {
        json_object_set(line, "relevance_score", json_object_get(line, "logit"));
        json_t *text = json_array_get(documents, (size_t)number_at(line, "index"));
        if (text)
            json_object_set_new(line, "document", json_pack("{sO}", "text", text));
    }
    return lines;
}

static void reranking_is_that_of_the_command(void **state) {
    (void)state;
    json_t *all = lines_of("rerank", "--model", CROSS_ENCODER, "--query=a good book", "texts.jsonl");
    json_t *best = lines_of("rerank", "--model", CROSS_ENCODER, "--query=rain", "few.jsonl", "--top-k=2");
    server_start("--model", CROSS_ENCODER);
    assert_results(answer_to("/rerank", json_pack("{sssOsb}", "query", "a good book", "documents", texts,
                                                  "return_documents", true)),
                   as_served(all, texts));
    assert_results(
        answer_to("/v2/rerank", json_pack("{sssOsi}", "query", "rain", "documents", few_texts, "top_n", 2)),
        as_served(best, NULL));
    json_t *none = json_object_get(
        assert_answered(post("/v1/rerank", "{\"query\": \"a\", \"documents\": []}")), "results");
    assert_true(json_is_array(none) && json_array_size(none) == 0);
    server_stop();
}

static void predictions_are_those_of_the_command_for_every_task(void **state) {
    (void)state;
    write_scratch("tags.conll", "good B-X\nfilm I-X\n\nthe B-Y\nbank I-Y\n");
    assert_succeeds(run_lockstep("train", "--model", CLASSIFIER, "--task=tag", "--train=tags.conll",
                                 "--max-steps=1", "--out=tagger"));
    static const char *const models[][2] = {{CLASSIFIER, "--precision=int8"},
                                            {CROSS_ENCODER, "--no-fuse"},
                                            {"tagger", "--max-length=8"},
                                            {LS_FIXTURES "/architectures/gpt2", "--max-length=16"},
                                            {LS_FIXTURES "/seq2seq/t5", "--max-new-tokens=5"}};
    for (size_t i = 0; i < LS_COUNT(models); i++) {
        json_t *lines = lines_of("predict", "--model", models[i][0], models[i][1], "few.jsonl");
        server_start("--model", models[i][0], models[i][1]);
        assert_results(answer_to("/predict", json_pack("{sO}", "input", few_texts)), lines);
        server_stop();
    }
}

static void predict_takes_pairs_and_the_commands_options(void **state) {
    (void)state;
    ls_path model = copy_fixture("bert-classifier", "multi-label");
    change_json(model.text, "config.json", "{\"problem_type\": \"multi_label_classification\"}");
    write_scratch("pairs.csv", "a,b\ngood film,the book\nrain,\n");
    json_t *pairs = lines_of("predict", "--model", CLASSIFIER, "pairs.csv", "--text-column=a",
                             "--pair-column=b", "--top-k=2");
    json_t *usual = lines_of("predict", "--model", model.text, "few.jsonl");
    json_t *all = lines_of("predict", "--model", model.text, "few.jsonl", "--threshold=0");
    assert_false(json_equal(usual, all));

    server_start("--model", CLASSIFIER);
    assert_results(
        assert_answered(
            post("/predict",
                 "{\"input\": [\"good film\", \"rain\"], \"pair\": [\"the book\", \"\"], \"top_k\": 2}")),
        pairs);
    server_stop();
    server_start("--model", model.text);
    assert_results(answer_to("/predict", json_pack("{sOsi}", "input", few_texts, "threshold", 0)), all);
    assert_results(answer_to("/predict", json_pack("{sO}", "input", few_texts)), usual);
    assert_error(post("/predict", "{\"input\": \"a\", \"threshold\": 1.5}"), 400, "from 0 to 1");
    assert_error(post("/predict", "{\"input\": \"a\", \"threshold\": \"0\"}"), 400, "from 0 to 1");
    server_stop();
}

static void a_model_that_was_trained_on_pairs_needs_them(void **state) {
    (void)state;
    write_scratch("both.csv", "text,text_pair,label\ngood,film,x\nthe,bank,y\n");
    assert_succeeds(
        run_lockstep("train", "--model", CLASSIFIER, "--train=both.csv", "--max-steps=1", "--out=paired"));
    server_start("--model", "paired");
    assert_error(post("/predict", "{\"input\": \"a\"}"), 400, "trained on pairs");
    assert_answered(post("/predict", "{\"input\": \"a\", \"pair\": \"b\"}"));
    server_stop();
}

typedef struct question {
    const char *path;
    char *body;
} question;

/* Asks each question alone, and then all at once on connections of their own, and frees them. Returns how
 * many of them fail. */
static size_t assert_a_crowd_changes_nothing(const char *model, question questions[CLIENTS]) {
    pid_t server = server_start("--model", model);
    response alone[CLIENTS];
    int clients[CLIENTS];
    size_t failures = 0;
    for (size_t i = 0; i < CLIENTS; i++) {
        clients[i] = client_connect();
        client_post(clients[i], questions[i].path, questions[i].body);
        alone[i] = *client_receive(clients[i]);
        json_incref(alone[i].body);
        failures += alone[i].status != 200;
    }
    for (size_t round = 0; round < ROUNDS; round++) {
        assert_int_equal(kill(server, SIGSTOP), 0); /* so that they arrive together */
        for (size_t i = 0; i < CLIENTS; i++)
            client_post(clients[i], questions[i].path, questions[i].body);
        assert_int_equal(kill(server, SIGCONT), 0);
        for (size_t i = 0; i < CLIENTS; i++) {
            const response *got = client_receive(clients[i]);
            assert_int_equal(got->status, alone[i].status);
            assert_true(json_equal(got->body, alone[i].body));
        }
    }
    const char *totals = strstr(server_stop()->err, "Answered ");
    assert_non_null(totals);
    char *rest;
    assert_int_equal(strtoul(totals + strlen("Answered "), &rest, 10), (CLIENTS - failures) * (ROUNDS + 1));
    assert_in_range(strtoul(rest + strlen(" requests in "), NULL, 10), 1, CLIENTS * (ROUNDS + 1) - 1);
    for (size_t i = 0; i < CLIENTS; i++) {
        close(clients[i]);
        json_decref(alone[i].body);
        free(questions[i].body);
    }
    return failures;
}

/* Lists of different lengths, no two of which have a text in common. */
static json_t *texts_of_client(size_t client) {
    json_t *list = json_array();
    for (size_t i = 0; i <= client % 5; i++)
        json_array_append_new(list, json_sprintf("%zu %zu %.*s", client, i, (int)client,
                                                 "where is the money that I lost in the bank"));
    return list;
}

static void concurrent_clients_get_the_bits_that_they_get_alone(void **state) {
    (void)state;
    question questions[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++) {
        json_t *fields = json_pack("{so}", i % 4 == 3 ? "documents" : "input", texts_of_client(i));
        if (i % 8 == 0)
            json_object_set_new(fields, "encoding_format", json_string("base64"));
        if (i % 8 == 1)
            json_object_set_new(fields, "pair", texts_of_client(i + 5));
        if (i % 4 == 3)
            json_object_set_new(fields, "query", json_sprintf("query %zu", i));
        questions[i] = (question){i % 2 == 0   ? EMBEDDINGS
                                  : i % 4 == 1 ? "/predict"
                                               : "/rerank",
                                  body_of(fields)};
    }
    assert_int_equal(assert_a_crowd_changes_nothing(CROSS_ENCODER, questions), 0);
}

/* A classifier that cannot answer a text with a question mark, whose embedding is NaN. */
static ls_path damaged_classifier(void) {
    ls_path model = copy_fixture("bert-classifier", "damaged");
    json_t *tokenizer = load_json(model.text, "tokenizer.json");
    size_t id = (size_t)number_at(json_object_get(json_object_get(tokenizer, "model"), "vocab"), "?"), size;
    char *weights = read_scratch("damaged/model.safetensors", &size);
    uint64_t header_size;
    memcpy(&header_size, weights, sizeof header_size);
    json_t *header = json_loadb(weights + sizeof header_size, header_size, 0, NULL);
    const json_t *table = json_object_get(header, "bert.embeddings.word_embeddings.weight");
    size_t start = (size_t)json_integer_value(json_array_get(json_object_get(table, "data_offsets"), 0));
    memcpy(weights + sizeof header_size + header_size + start + id * WIDTH * sizeof(float), &(float){NAN},
           sizeof(float));
    scratch_file("damaged/model.safetensors", weights, size);
    json_decref(header);
    json_decref(tokenizer);
    ls_free(weights);
    return model;
}

static void a_text_that_fails_spares_its_neighbours(void **state) {
    (void)state;
    ls_path model = damaged_classifier();
    server_start("--model", model.text);
    assert_error(post("/predict", "{\"input\": [\"a\", \"b\", \"why?\"]}"), 500,
                 "input[2]: the model's output is not finite");
    server_stop();

    question questions[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++) {
        json_t *input = texts_of_client(i);
        if (i % 2)
            json_array_insert_new(input, 1, json_string("why?"));
        questions[i] =
            (question){"/predict", body_of(json_pack("{sosi}", "input", input, "top_k", (int)i % 3 + 1))};
    }
    assert_int_equal(assert_a_crowd_changes_nothing(model.text, questions), CLIENTS / 2);
}

static void the_server_describes_itself(void **state) {
    (void)state;
    server_start("--model", EMBEDDER);
    assert_string_equal(string_at(assert_answered(ask("GET", "/health?probe=1", "", "")), "status"), "ok");
    json_t *models = json_object_get(assert_answered(ask("GET", "/v1/models", "", "")), "data");
    assert_int_equal(json_array_size(models), 1);
    assert_string_equal(string_at(json_array_get(models, 0), "id"), EMBEDDER);

    assert_error(post("/predict", "{\"input\": \"a\"}"), 404, "/predict is not served: the model in");
    assert_error(post("/rerank", "{\"input\": \"a\"}"), 404, "needs a cross-encoder");
    assert_error(post("/embeddings", "{}"), 404, "the paths are /v1/embeddings");
    assert_error(post("/%22%0d%0aX:%ff", "{}"), 404, "nothing at /\"\\x0d\\x0aX:\\xff;");
    const response *got = ask("GET", EMBEDDINGS, "", "");
    assert_error(got, 405, "takes POST, not GET");
    assert_contains(got->headers, "Allow: POST\r\n");
    assert_error(post("/health", ""), 405, "takes GET, not POST");
    server_stop();
}

static void a_bad_body_is_told_what_is_wrong(void **state) {
    (void)state;
    static const struct {
        const char *path, *body, *field, *words;
    } cases[] = {
        {EMBEDDINGS, "", NULL, "not JSON"},
        {EMBEDDINGS, "{\"input\": \"a\"} x", NULL, "at byte 16"},
        {EMBEDDINGS, "{\"input\": \"\xFF\"}", NULL, "unable to decode byte 0xff"},
        {EMBEDDINGS, "{\"input\": \"\\ud800\"}", NULL, "invalid Unicode"},
        {EMBEDDINGS, "{\"input\": \"a\", \"input\": \"b\"}", NULL, "duplicate"},
        {EMBEDDINGS, "\"a\"", NULL, "must be a JSON object"},
        {EMBEDDINGS, "{\"inputs\": \"a\"}", NULL, "no field 'inputs'; did you mean input?"},
        {EMBEDDINGS, "{\"input\": \"a\", \"\\\"\\n\": 1}", NULL, "no field '\"\\x0a'"},
        {EMBEDDINGS, "{}", "input", "must be a string or a list of strings"},
        {EMBEDDINGS, "{\"input\": []}", "input", "empty list"},
        {EMBEDDINGS, "{\"input\": [\"a\", null]}", "input", "input[1] must be a string"},
        {EMBEDDINGS, "{\"input\": [9]}", "input", "input[0] is not what this model's tokenizer"},
        {EMBEDDINGS, "{\"input\": [[]]}", "input", "input[0] is not what this model's tokenizer"},
        {EMBEDDINGS, "{\"input\": [1, \"a\"]}", "input", "input[0] must be a list of token ids"},
        {EMBEDDINGS, "{\"input\": [[4294967298]]}", "input", "input[0] must be a list of token ids"},
        {EMBEDDINGS, "{\"input\": [[-1]]}", "input", "input[0] must be a list of token ids"},
        {"/predict", "{\"input\": [1, 2]}", "input", "input[0] must be a string"},
        {EMBEDDINGS, "{\"input\": \"a\", \"model\": 1}", "model", "must be a string"},
        {EMBEDDINGS, "{\"input\": \"a\", \"dimensions\": 8}", "dimensions", "have 24 dimensions"},
        {EMBEDDINGS, "{\"input\": \"a\", \"dimensions\": \"40\"}", "dimensions", "whole number"},
        {EMBEDDINGS, "{\"input\": \"a\", \"encoding_format\": \"hex\"}", "encoding_format",
         "float or base64"},
        {"/rerank", "{\"documents\": \"a\"}", "query", "is needed"},
        {"/rerank", "{\"documents\": \"a\", \"query\": \" \"}", "query", "cannot be empty"},
        {"/rerank", "{\"documents\": \"a\", \"query\": \"a\", \"top_n\": 0}", "top_n", "1 or more"},
        {"/rerank", "{\"query\": \"a\"}", "documents", "a list of strings"},
        {"/rerank", "{\"documents\": [], \"return_documents\": 1}", "return_documents", "true or false"},
        {"/predict", "{\"input\": [\"a\", \"b\"], \"pair\": \"c\"}", "pair", "2, not 1"},
        {"/predict", "{\"input\": \"a\", \"top_k\": 1}", "top_k", "task regress, which takes no top_k"},
        {"/predict", "{\"input\": \"a\", \"threshold\": 1}", "threshold", "takes no threshold"},
    };
    server_start("--model", CROSS_ENCODER);
    int client = client_connect(); /* which no refusal costs */
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        client_post(client, cases[i].path, cases[i].body);
        const json_t *error = assert_error(client_receive(client), 400, cases[i].words);
        if (cases[i].field)
            assert_string_equal(string_at(error, "param"), cases[i].field);
        else
            assert_true(json_is_null(json_object_get(error, "param")));
    }
    close(client);
    server_stop();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(embeddings_are_those_of_the_command),
        cmocka_unit_test(base64_holds_the_bytes_of_the_commands_matrix),
        cmocka_unit_test(usage_counts_the_tokens_that_the_model_reads),
        cmocka_unit_test(token_ids_stand_for_their_text_or_are_refused),
        cmocka_unit_test(reranking_is_that_of_the_command),
        cmocka_unit_test(predictions_are_those_of_the_command_for_every_task),
        cmocka_unit_test(predict_takes_pairs_and_the_commands_options),
        cmocka_unit_test(a_model_that_was_trained_on_pairs_needs_them),
        cmocka_unit_test(concurrent_clients_get_the_bits_that_they_get_alone),
        cmocka_unit_test(a_text_that_fails_spares_its_neighbours),
        cmocka_unit_test(the_server_describes_itself),
        cmocka_unit_test(a_bad_body_is_told_what_is_wrong),
    };
    return cmocka_run_group_tests(tests, write_texts, free_texts);
}
