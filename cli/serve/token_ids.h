/* Inputs that come as token ids, as OpenAI's API allows. */
#ifndef CLI_SERVE_TOKEN_IDS_H
#define CLI_SERVE_TOKEN_IDS_H

#include "serve/request.h"

/* If the field "input" is a list of ids, or a list of those, replaces each with a text that has exactly those
 * ids. Refuses the request if there is none, as with the ids of another tokenizer, and returns false. */
bool spell_out_token_ids(request *asked, const ls_tokenizer *tokenizer);

#endif
