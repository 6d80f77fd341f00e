/* What goes back to a client: a status, and a body of JSON. */
#ifndef CLI_SERVE_REPLY_H
#define CLI_SERVE_REPLY_H

#include "buffer.h"

typedef enum http_status {
    HTTP_UNDECIDED = 0,
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_TOO_LARGE = 413,
    HTTP_SERVER_ERROR = 500,
    HTTP_UNAVAILABLE = 503
} http_status;

typedef struct reply {
    http_status status;
    buffer body;
} reply;

/* Makes the reply an error in OpenAI's shape. `field` is the one at fault, or NULL. Returns false. */
PRINTF_LIKE(4) bool refuse(reply *out, http_status status, const char *field, const char *format, ...);

/* A JSON string of any bytes: control characters and invalid UTF-8 are spelt out. */
void add_printable_json(buffer *out, const char *string);

#endif
