/* The ranking loss and the search over more queries than one block holds, against float64. */
#include "device/device.h"
#include "graph/ops/similarity.h"
#include "support/numbers.h"

#include <math.h>

enum {
    QUERIES = 300,
    EACH = 4,
    TEXTS = QUERIES * EACH,
    WIDTH = 21,
    FLOATS = TEXTS * WIDTH,
    RELEVANT = 12, /* documents a query, in the search */
    SCALE = 20
};

static float *unit_rows(void) {
    float *x = random_floats(FLOATS, 1, 1);
    for (float *row = x; row < x + FLOATS; row += WIDTH) {
        double squares = 0;
        for (size_t i = 0; i < WIDTH; i++)
            squares += (double)row[i] * row[i];
        for (size_t i = 0; i < WIDTH; i++)
            row[i] = (float)(row[i] / sqrt(squares));
    }
    return x;
}

static double logit(const float *x, size_t a, size_t b) {
    double sum = 0;
    for (size_t i = 0; i < WIDTH; i++)
        sum += (double)x[a * WIDTH + i] * x[b * WIDTH + i];
    return SCALE * sum;
}

static void run(const ls_op *op, size_t columns, ls_call call, const ls_kernels *kernels, size_t threads) {
    ls_node node = {.op = op,
                    .attr = {.columns = columns, .limit = SCALE},
                    .type = {LS_ROWS_FIXED, LS_F32, TEXTS, WIDTH}};
    ls_host host = {.kernels = kernels, .pass = &(ls_pass){.loss_scale = 0.25F}};
    assert_ok(ls_pool_create(&host.pool, threads));
    call.host = &host;
    call.node = &node;
    assert_ok(op->run(&call));
    ls_pool_free(host.pool);
    ls_host_release(&host);
}

static double true_loss(const float *x, double *dx) {
    double loss = 0;
    for (size_t query = 0; query < TEXTS; query += EACH) {
        double sum = 0;
        for (size_t text = 0; text < TEXTS; text++)
            sum += text % EACH ? exp(logit(x, query, text)) : 0;
        loss += log(sum) - logit(x, query, query + 1);
        for (size_t text = 0; text < TEXTS; text++) {
            double factor =
                text % EACH ? 0.25 * SCALE * (exp(logit(x, query, text)) / sum - (text == query + 1)) : 0;
            for (size_t i = 0; i < WIDTH; i++) {
                dx[query * WIDTH + i] += factor * x[text * WIDTH + i];
                dx[text * WIDTH + i] += factor * x[query * WIDTH + i];
            }
        }
    }
    return loss;
}

static void the_loss_is_right_and_the_same_on_every_layout(void **state) {
    (void)state;
    float *x = unit_rows(), *dx = guarded(FLOATS * sizeof *dx), *again = guarded(FLOATS * sizeof *again);
    double *wanted = guarded(FLOATS * sizeof *wanted);
    ls_total total, other;
    run(&ls_op_ranking_loss, EACH, (ls_call){.in = {x, &total}, .out = dx}, ls_kernels_available(0), 1);
    assert_close(ls_total_value(&total) / QUERIES, true_loss(x, wanted) / QUERIES, 1e-5, "the loss");
    for (size_t i = 0; i < FLOATS; i++)
        assert_close(dx[i], wanted[i], 2e-5, "the gradient");
    for (size_t isa = 0; ls_kernels_available(isa); isa++) {
        run(&ls_op_ranking_loss, EACH, (ls_call){.in = {x, &other}, .out = again}, ls_kernels_available(isa),
            3 + isa);
        assert_same_bits(again, dx, FLOATS, "%s", ls_kernels_available(isa)->name);
        assert_memory_equal(&other, &total, sizeof total);
    }
}

static void the_search_ranks_the_best_of_many_relevant_documents(void **state) {
    (void)state;
    float *x = unit_rows();
    uint32_t starts[QUERIES + 1], relevant[QUERIES * RELEVANT];
    for (uint32_t i = 0; i <= QUERIES; i++)
        starts[i] = i * RELEVANT;
    for (uint32_t i = 0; i < QUERIES * RELEVANT; i++)
        relevant[i] = i / RELEVANT + i % RELEVANT;
    ls_search_result *results = guarded(QUERIES * sizeof *results);
    run(&ls_op_search, QUERIES, (ls_call){.in = {x, starts, relevant}, .out = results},
        ls_kernels_available(0), 3);
    for (size_t query = 0; query < QUERIES; query++) {
        double logits[TEXTS - QUERIES], all = 0, share = 0;
        for (size_t document = 0; document < LS_COUNT(logits); document++)
            all += exp(logits[document] = logit(x, query, QUERIES + document));
        for (size_t own = query; own < query + RELEVANT; own++) {
            size_t place = 0, surely_ahead = 0, maybe_ahead = 0; /* f32 may order a near tie either way */
            for (size_t document = 0; document < LS_COUNT(logits); document++) {
                place += document >= query && document < query + RELEVANT && logits[document] > logits[own];
                surely_ahead += logits[document] > logits[own] + 1e-5;
                maybe_ahead += document != own && logits[document] > logits[own] - 1e-5;
            }
            if (place < LS_SEARCH_DEPTH)
                assert_in_range(results[query].ranks[place], surely_ahead + 1, maybe_ahead + 1);
            share += exp(logits[own]);
        }
        assert_close(results[query].loss, -log(share / all), 1e-5, "the loss");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(the_loss_is_right_and_the_same_on_every_layout, release_guarded),
        cmocka_unit_test_teardown(the_search_ranks_the_best_of_many_relevant_documents, release_guarded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
