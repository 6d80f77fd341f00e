/* For callers that cut a text's tokens into windows, and put the special tokens around each. */
#ifndef LS_TEXT_SINGLE_TEMPLATE_H
#define LS_TEXT_SINGLE_TEMPLATE_H

#include "text/post_processor.h"

#include <lockstep/tokenizer.h>

const ls_template *ls_tokenizer_single_template(const ls_tokenizer *tokenizer);

#endif
