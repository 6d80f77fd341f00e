#include "serve/api_key.h"

#include "message.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SCHEME "Bearer "

enum {
    LONGEST_KEY = 1024
};

static buffer read_key_file(const char *path) {
    char bytes[2 * LONGEST_KEY];
    FILE *file = fopen(path, "r");
    size_t size = file ? fread(bytes, 1, sizeof bytes, file) : 0;
    if (!file || ferror(file))
        fail_with_errno("read the API key from", path);
    fclose(file);
    while (size && isspace((unsigned char)bytes[size - 1]))
        size--;
    buffer key = {0};
    buffer_add(&key, bytes, size);
    return key;
}

/* An empty key is a mistake, and must not leave the server open. */
static void check_key(const buffer *key, const char *source) {
    bool fits_a_header = key->size && key->size <= LONGEST_KEY;
    for (size_t i = 0; i < key->size; i++)
        fits_a_header &= key->data[i] > ' ' && key->data[i] <= '~';
    if (!fits_a_header)
        fail(EXIT_BAD_INPUT, "the API key in %s must be 1 to %d printable ASCII characters, without spaces",
             source, LONGEST_KEY);
}

buffer api_key_read(const serve_settings *given) {
    if (given->api_key && given->api_key_file)
        fail(EXIT_BAD_INPUT, "give --api-key or --api-key-file, not both");
    const char *typed = given->api_key ? given->api_key : getenv(API_KEY_VARIABLE);
    buffer key = {0};
    if (given->api_key_file) {
        key = read_key_file(given->api_key_file);
        check_key(&key, given->api_key_file);
    } else if (typed) {
        buffer_add_string(&key, typed);
        check_key(&key, given->api_key ? "--api-key" : "$" API_KEY_VARIABLE);
    }
    return key;
}

bool api_key_admits(const buffer *key, const char *authorization) {
    if (!key->size)
        return true;
    if (!authorization || strncasecmp(authorization, SCHEME, strlen(SCHEME)) != 0)
        return false;
    const char *sent = authorization + strlen(SCHEME);
    sent += strspn(sent, " ");
    size_t size = strlen(sent);
    volatile size_t difference = size ^ key->size; /* so that the compiler cannot end the loop early */
    for (size_t i = 0; i < size; i++)
        difference |= (unsigned char)(sent[i] ^ key->data[i % key->size]);
    return difference == 0;
}
