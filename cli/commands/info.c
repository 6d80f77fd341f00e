#include "commands/commands.h"
#include "message.h"
#include "models.h"
#include "output.h"
#include "report.h"

#include <lockstep/profile.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

enum {
    LABELS_LISTED = 10
};

/* Paths and the kernel's strings need not be UTF-8, which JSON must be. */
static json_t *json_from_bytes(const char *string) {
    json_t *value = json_string(string);
    if (!value) {
        buffer text = {0};
        buffer_add_printable(&text, string);
        value = json_string(text.data);
        buffer_free(&text);
    }
    return value;
}

/* The processor's name where Linux gives one, and else its architecture. */
static json_t *describe_cpu(void) {
    char line[256], name[128];
    bool found = false;
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && !found && fgets(line, sizeof line, file))
        found = sscanf(line, "model name : %127[^\n]", name) == 1;
    if (file)
        fclose(file);
    if (found)
        return json_from_bytes(name);
    struct utsname system;
    return json_from_bytes(uname(&system) == 0 ? system.machine : "unknown");
}

static void add_line(void *page, const char *line) {
    buffer_add_printable(page, line);
    buffer_add_string(page, "\n");
}

/* Adds its plans to `plans`, if they were asked for. */
static json_t *describe_model(const settings *given, buffer *plans) {
    model_folder folder = find_model(given->model, given->hub);
    ls_model *model = load_model(folder.path);
    json_t *facts = json_object(), *labels = json_array();
    json_put(facts, "folder", json_from_bytes(folder.path));
    json_put(facts, "architecture", json_string(ls_model_architecture(model)));
    json_put(facts, "task", json_string(ls_model_task(model)));
    json_put(facts, "parameters", json_integer((json_int_t)ls_model_parameter_count(model)));
    json_put(facts, "embedding_size", json_integer((json_int_t)ls_model_embedding_size(model)));
    json_put(facts, "max_length", json_integer((json_int_t)ls_model_max_length(model)));
    for (size_t id = 0; id < ls_model_label_count(model); id++)
        json_push(labels, json_string(ls_model_label(model, id)));
    json_put(facts, "labels", labels);
    if (given->plan) {
        buffer_add_string(plans, "\n");
        check(ls_model_list_plans(model, &given->layout, given->text.precision, add_line, plans));
    }
    ls_model_free(model);
    return facts;
}

static void add_list(buffer *page, const json_t *list) {
    size_t count = json_array_size(list);
    if (count == 0)
        buffer_add_string(page, "none");
    for (size_t i = 0; i < count && i < LABELS_LISTED; i++) {
        buffer_add_string(page, i ? ", " : "");
        buffer_add_printable(page, json_string_value(json_array_get(list, i)));
    }
    if (count > LABELS_LISTED)
        buffer_printf(page, " and %zu more", count - LABELS_LISTED);
}

static void add_facts(buffer *page, json_t *facts) {
    for (void *at = json_object_iter(facts); at; at = json_object_iter_next(facts, at)) {
        const json_t *value = json_object_iter_value(at);
        buffer_printf(page, "%-18s", json_object_iter_key(at));
        if (json_is_array(value))
            add_list(page, value);
        else if (json_is_string(value))
            buffer_add_printable(page, json_string_value(value));
        else
            buffer_printf(page, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        buffer_add_string(page, "\n");
    }
}

static void check_plan_flags(const settings *given) {
    if (given->plan && !given->model)
        fail(EXIT_BAD_INPUT, "--plan needs --model");
    if (given->plan && given->json)
        fail(EXIT_BAD_INPUT, "--plan is for reading, and has no --json");
    if (!given->plan && (given->text.precision || given->layout.no_fuse || given->layout.recompute))
        fail(EXIT_BAD_INPUT, "in info, --precision, --no-fuse and --recompute need --plan");
}

static void info(const settings *given) {
    check_plan_flags(given);
    buffer plans = {0};
    ls_layout layout = resolve_layout(given);
    json_t *model = given->model ? describe_model(given, &plans) : NULL, *facts = json_object();
    json_put(facts, "version", json_string(ls_version()));
    json_put(facts, "numerics_version", json_integer(ls_numerics_version()));
    json_put(facts, "cpu", describe_cpu());
    json_put(facts, "kernels", json_string(layout.isa));
    json_put(facts, "threads", json_integer(layout.threads));
    if (given->json) {
        if (model)
            json_put(facts, "model", model);
        print_json(facts);
        return;
    }

    buffer page = {0};
    add_facts(&page, facts);
    if (model) {
        buffer_add_string(&page, "\n");
        add_facts(&page, model);
    }
    print_and_free(&page);
    if (given->plan)
        print_and_free(&plans);
    json_decref(facts);
    json_decref(model);
}

static const flag info_flags[] = {
    {"--model", "M", FLAG_NAME, SETTING(model), .help = "also describe this model, a folder or a hub name"},
    {"--json", NULL, FLAG_SWITCH, SETTING(json), .help = "print one JSON object"},
    {0},
};

static const flag plan_flags[] = {
    {"--plan", NULL, FLAG_SWITCH, SETTING(plan),
     .help = "list the launches that the model compiles to, and their memory, for inference and training"},
    {"--precision", "P", FLAG_NAME, SETTING(text.precision), .help = "in this precision", .otherwise = "f32"},
    {"--no-fuse", NULL, FLAG_SWITCH, SETTING(layout.no_fuse), .help = "with each operation on its own"},
    {"--recompute", NULL, FLAG_SWITCH, SETTING(layout.recompute), .help = "with recomputation in training"},
    {0},
};

static const flag_section sections[] = {
    {"Flags", {info_flags, hub_flags, message_flags}},
    {"The compiled model", {plan_flags}},
    {0},
};

const command info_command = {
    .name = "info",
    .summary = "describe this build, this machine and a model",
    .usage = "[--model M [--plan]]",
    .description = "Prints the version, the numerics version, the CPU, and the kernels and threads that "
                   "would be used. Releases with the same numerics version give the same bits.",
    .examples = "  lockstep info\n"
                "  lockstep info --model model --json\n"
                "  lockstep info --model model --plan\n",
    .sections = sections,
    .run = info,
};
