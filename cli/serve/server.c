#include "serve/server.h"

#include "message.h"
#include "serve/api_key.h"
#include "serve/http.h"
#include "serve/http_library.h"
#include "serve/listener.h"

#include <inttypes.h>
#include <semaphore.h>

/* Static, because a signal's handler may still be running on another thread when the server has stopped. */
static sem_t signalled;

static void on_signal(void *unused) {
    (void)unused;
    sem_post(&signalled);
}

static void announce(const listener *door, const buffer *api_key) {
    if (!door->is_loopback && !api_key->size)
        warning("anyone who can reach %s can use the model, because there is no API key (--api-key-file)",
                door->url.data);
    buffer line = {0};
    buffer_printf(&line, "%s\n", door->url.data);
    print_and_free(&line);
    note("Serving until SIGINT or SIGTERM");
}

void run_server(const settings *given) {
    buffer api_key = api_key_read(&given->serve);
    http_library_load();
    service *served = service_open(given);
    listener door = listener_open(given->serve.host, given->serve.port);
    sem_init(&signalled, 0, 0);
    process_hold_signals(on_signal, NULL);
    http_server *server = http_start(served, &api_key, door.socket);
    announce(&door, &api_key);

    while (!process_take_signal())
        sem_wait(&signalled);
    process_release_signals();
    http_stop_accepting(server);
    note("Stopping once the accepted requests are answered; another signal stops at once");
    batcher_totals totals = http_finish(server);
    note("Answered %" PRIu64 " request%s in %" PRIu64 " batch%s", totals.answered, plural(totals.answered),
         totals.batches, totals.batches == 1 ? "" : "es");
    listener_close(&door);
    service_close(served);
    buffer_free(&api_key);
}
