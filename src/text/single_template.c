#include "text/single_template.h"

#include "text/pipeline.h"

const ls_template *ls_tokenizer_single_template(const ls_tokenizer *tokenizer) {
    return &tokenizer->post_processor.single;
}
