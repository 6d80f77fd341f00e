/* A server's life, from loading the model to the signal that stops it. */
#ifndef CLI_SERVE_SERVER_H
#define CLI_SERVE_SERVER_H

struct settings;

void run_server(const struct settings *given);

#endif
