#include "commands/commands.h"
#include "models.h"
#include "output.h"

static void download(const settings *given) {
    ls_hub_options hub = given->hub;
    hub.refresh = true;
    buffer line = {0};
    buffer_printf(&line, "%s\n", find_model(given->model, hub).path);
    print_and_free(&line);
}

static const flag_section sections[] = {
    {"Flags", {hub_flags, message_flags}},
    {0},
};

const command download_command = {
    .name = "download",
    .summary = "fetch a model into the cache, for use offline",
    .usage = "M",
    .description =
        "Fetches the newest commit of the hub's model M into the Hugging Face cache, and prints its "
        "folder. Other commands use what the cache holds, and download only what is missing.",
    .examples = "  lockstep download sentence-transformers/all-MiniLM-L6-v2\n",
    .operand = {"M", NULL, FLAG_NAME, SETTING(model), .required = true},
    .sections = sections,
    .run = download,
};
