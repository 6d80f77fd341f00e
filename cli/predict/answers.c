#include "predict/answers.h"

#include "images.h"
#include "message.h"

#include <stdlib.h>

const answer_kind *answer_kind_of(task kind) {
    static const answer_kind *const kinds[] = {
        [TASK_CLASSIFY] = &class_answers, [TASK_MULTI_LABEL] = &label_set_answers,
        [TASK_REGRESS] = &value_answers,  [TASK_TAG] = &entity_answers,
        [TASK_LM] = &loss_answers,        [TASK_SEQ2SEQ] = &text_answers,
        [TASK_IMAGE] = &class_answers};
    return kinds[kind];
}

void refuse_flag_for(task kind, const char *name, bool is_given, bool applies) {
    if (is_given && !applies)
        fail(EXIT_BAD_INPUT, "the model is for the task %s, which takes no %s", task_name(kind), name);
}

answers answers_create(const stream *flow, const runner *engine) {
    size_t width = ls_model_label_count(engine->model);
    return (answers){flow,
                     engine->model,
                     engine->context,
                     width,
                     .outputs = allocate(BLOCK_ROWS * width, sizeof(float)),
                     .choices = allocate(width, sizeof(choice))};
}

void answers_free(answers *block) {
    free(block->outputs);
    free(block->choices);
    for (size_t row = 0; block->written && row < BLOCK_ROWS; row++)
        buffer_free(&block->written[row]);
    free(block->written);
    ls_entities_free(block->in_texts);
    ls_entities_free(block->in_words);
}

ls_status compute_outputs(answers *block) {
    const stream *flow = block->flow;
    const ls_inference_options *options = &flow->given->text;
    if (flow->in.kind == TASK_IMAGE) {
        run_images(ls_predict_images, block->context, flow, block->outputs);
        return LS_OK;
    }
    if (input_has(&flow->in, ROLE_PAIR))
        return ls_predict_pairs(block->context, flow->texts, flow->pairs, flow->count, options,
                                block->outputs);
    return ls_predict(block->context, flow->texts, flow->count, options, block->outputs);
}

bool has_text(const answers *block, size_t row) {
    return !is_blank(block->flow->texts[row]) || !is_blank(block->flow->pairs[row]);
}
