#include "tasks/generate.h"

#include "core/options.h"
#include "tasks/context.h"

#include <lockstep/generate.h>

static const ls_generate_options defaults = {.top_p = 1};

void ls_generate_options_init(ls_generate_options *options, size_t size) {
    ls_options_init(options, size, &defaults, sizeof defaults);
}

void ls_generator_free(ls_generator *generator) {
    ls_free(generator);
}

ls_status ls_check_prompt(ls_context *context, ls_text prompt, const ls_generate_options *options) {
    (void)prompt, (void)options;
    return ls_fail(LS_ERR_UNSUPPORTED, "the model in %s cannot generate text", context->model->folder);
}

ls_status ls_generate(ls_context *context, const ls_text *prompts, size_t count,
                      const ls_generate_options *options, ls_continuation_callback *callback, void *user) {
    (void)prompts, (void)count, (void)callback, (void)user;
    return ls_check_prompt(context, (ls_text){0}, options);
}
