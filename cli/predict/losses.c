/* Language models: how well each text is predicted. */
#include "predict/answers.h"

#include <lockstep/language.h>
#include <math.h>

static ls_status compute_losses(answers *block) {
    const stream *flow = block->flow;
    return ls_score_texts(block->context, flow->texts, flow->count, &flow->given->text, block->losses,
                          block->token_counts);
}

static json_t *loss_names(const answers *block, bool as_csv) {
    (void)block;
    (void)as_csv;
    return must_have(json_pack("[sss]", "loss", "perplexity", "tokens"));
}

/* In double precision, so that C libraries agree on the float. */
static float perplexity_of(float loss) {
    return (float)exp((double)loss);
}

static void add_json_loss(answers *block, size_t row, buffer *line) {
    float loss = block->token_counts[row] ? block->losses[row] : NAN;
    buffer_add_string(line, "\"loss\": ");
    buffer_add_float(line, loss);
    buffer_add_string(line, ", \"perplexity\": ");
    buffer_add_float(line, perplexity_of(loss));
    buffer_printf(line, ", \"tokens\": %zu", block->token_counts[row]);
}

static void add_csv_loss(answers *block, size_t row, buffer *line) {
    if (block->token_counts[row])
        buffer_add_float(line, block->losses[row]);
    buffer_add_string(line, ",");
    if (block->token_counts[row])
        buffer_add_float(line, perplexity_of(block->losses[row]));
    buffer_printf(line, ",%zu", block->token_counts[row]);
}

const answer_kind loss_answers = {compute_losses, loss_names, add_json_loss, add_csv_loss};
