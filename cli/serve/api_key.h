/* The secret that clients must send, if the server has one. */
#ifndef CLI_SERVE_API_KEY_H
#define CLI_SERVE_API_KEY_H

#include "buffer.h"
#include "serve/settings.h"

/* From a flag, a file or the environment; empty if there is none. Ends the command if it cannot be used. */
buffer api_key_read(const serve_settings *given);

/* `authorization` is the value of that header, or NULL. How long this takes says nothing of the key's bytes.
 */
bool api_key_admits(const buffer *key, const char *authorization);

#endif
