#include "serve/reply.h"

void add_printable_json(buffer *out, const char *string) {
    buffer printable = {0};
    buffer_add_printable(&printable, string);
    buffer_add_json(out, json_string(printable.data));
    buffer_free(&printable);
}

bool refuse(reply *out, http_status status, const char *field, const char *format, ...) {
    buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);

    out->status = status;
    buffer_free(&out->body);
    buffer_add_string(&out->body, "{\"error\": {\"message\": ");
    add_printable_json(&out->body, message.data);
    buffer_printf(&out->body, ", \"type\": \"%s\", \"param\": ",
                  status < HTTP_SERVER_ERROR ? "invalid_request_error" : "server_error");
    buffer_add_json(&out->body, field ? json_string(field) : json_null());
    buffer_printf(&out->body, ", \"code\": %s}}\n",
                  status == HTTP_UNAUTHORIZED ? "\"invalid_api_key\"" : "null");
    buffer_free(&message);
    return false;
}
