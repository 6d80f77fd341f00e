#include "flags.h"

#include "message.h"
#include "spelling.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

flag_cursor flag_first(const command *chosen) {
    return (flag_cursor){chosen->sections, 0, chosen->sections->tables[0]};
}

void flag_advance(flag_cursor *at) {
    if ((++at->current)->name)
        return;
    if (++at->table == COUNT(at->section->tables) || !at->section->tables[at->table]) {
        at->section++;
        at->table = 0;
    }
    at->current = at->section->tables[at->table];
}

const flag *flag_find(const command *chosen, const char *argument) {
    size_t length = strcspn(argument, "=");
    for (flag_cursor at = flag_first(chosen); at.current; flag_advance(&at))
        if (strlen(at.current->name) == length && strncmp(at.current->name, argument, length) == 0)
            return at.current;
    return NULL;
}

static _Noreturn void refuse_unknown_flag(const command *chosen, const char *argument) {
    char *name = must_have(strndup(argument, strcspn(argument, "=")));
    spelling guess = {.typed = name};
    spelling_consider(&guess, "--help");
    for (flag_cursor at = flag_first(chosen); at.current; flag_advance(&at))
        spelling_consider(&guess, at.current->name);
    if (guess.nearest)
        fail(EXIT_BAD_INPUT, "%s has no flag %s; did you mean %s?", chosen->name, name, guess.nearest);
    fail(EXIT_BAD_INPUT, "%s has no flag %s; see 'lockstep help %s'", chosen->name, name, chosen->name);
}

static bool consists_of(const char *value, const char *characters) {
    return *value && value[strspn(value, characters)] == '\0';
}

static uint64_t parse_integer(const flag *which, const char *value, uint64_t most) {
    errno = 0;
    uint64_t number = strtoumax(value, NULL, 10);
    if (!consists_of(value, "0123456789") || number < (uint64_t)which->least)
        fail(EXIT_BAD_INPUT, "%s takes a whole number of %d or more, not '%s'", which->name, which->least,
             value);
    if (errno == ERANGE || number > most)
        fail(EXIT_BAD_INPUT, "%s %s is too large", which->name, value);
    return number;
}

double flag_parse_number(const char *name, const char *value) {
    char *end;
    errno = 0;
    double number = strtod(value, &end);
    if (!consists_of(value, "0123456789.eE+-") || *value == '-' || *end)
        fail(EXIT_BAD_INPUT, "%s takes a number of 0 or more, such as 0.5 or 2e-5, not '%s'", name, value);
    if (errno == ERANGE)
        fail(EXIT_BAD_INPUT, "%s %s is out of range", name, value);
    return number;
}

typedef struct unit {
    const char *name; /* NULL ends a list */
    double size;
} unit;

/* A number and one of `units`; negative if it is not. */
static double with_unit(const char *value, const unit *units) {
    char *end;
    double number = strtod(value, &end);
    if (end == value || (size_t)(end - value) > strspn(value, "0123456789.eE+-") || *value == '-')
        return -1;
    for (end += *end == ' '; units->name; units++)
        if (strcasecmp(end, units->name) == 0)
            return number * units->size;
    return -1;
}

/* Schedulers disagree on what a time with one colon means, so that is refused. */
static double parse_seconds(const flag *which, const char *value) {
    static const unit units[] = {{"", 1}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}, {0}};
    double seconds = with_unit(value, units);
    size_t digits = strspn(value, "0123456789");
    if (digits && fnmatch(":[0-5][0-9]:[0-5][0-9]", value + digits, 0) == 0)
        seconds = strtod(value, NULL) * 3600 + strtod(value + digits + 1, NULL) * 60 +
                  strtod(value + digits + 4, NULL);
    if (!(seconds >= 0 && seconds < 1e12))
        fail(EXIT_BAD_INPUT, "%s takes a time such as 90 (seconds), 45m, 2h or 1:30:00, not '%s'",
             which->name, value);
    if (seconds == 0 && which->least)
        fail(EXIT_BAD_INPUT, "%s must be more than 0", which->name);
    return seconds;
}

static uint64_t parse_bytes(const flag *which, const char *value) {
    static const unit units[] = {
        {"", 1},       {"B", 1},        {"K", 0x1p10},   {"KiB", 0x1p10}, {"kB", 1e3},
        {"M", 0x1p20}, {"MiB", 0x1p20}, {"MB", 1e6},     {"G", 0x1p30},   {"GiB", 0x1p30},
        {"GB", 1e9},   {"T", 0x1p40},   {"TiB", 0x1p40}, {"TB", 1e12},    {0}};
    double bytes = with_unit(value, units);
    if (!(bytes >= 1e6 && bytes < 0x1p62))
        fail(EXIT_BAD_INPUT, "%s takes a size of 1MB or more with its unit, such as 800M or 4G, not '%s'",
             which->name, value);
    return (uint64_t)bytes;
}

static char parse_character(const flag *which, const char *value) {
    if (strcmp(value, "\\t") == 0 || strcmp(value, "tab") == 0)
        return '\t';
    if (strlen(value) != 1 || (unsigned char)*value >= 0x80)
        fail(EXIT_BAD_INPUT, "%s takes one ASCII character, or \\t, not '%s'", which->name, value);
    return *value;
}

static void string_list_add(string_list *list, const char *value) {
    list->items = must_have(realloc(list->items, (list->count + 1) * sizeof *list->items));
    list->items[list->count++] = value;
}

static void *field_of(struct settings *given, const flag *which) {
    return (char *)given + which->field;
}

static void set_value(struct settings *given, const flag *which, const char *value) {
    void *field = field_of(given, which);
    if (which->kind == FLAG_NAME && !*value)
        fail(EXIT_BAD_INPUT, "%s cannot be empty", which->name);
    switch (which->kind) {
    case FLAG_NAME:
    case FLAG_TEXT:
        *(const char **)field = value;
        break;
    case FLAG_LIST:
        string_list_add(field, value);
        break;
    case FLAG_CHARACTER:
        *(char *)field = parse_character(which, value);
        break;
    case FLAG_INT32:
        *(int32_t *)field = (int32_t)parse_integer(which, value, INT32_MAX);
        break;
    case FLAG_INT64:
        *(int64_t *)field = (int64_t)parse_integer(which, value, INT64_MAX);
        break;
    case FLAG_UINT64:
        *(uint64_t *)field = parse_integer(which, value, UINT64_MAX);
        break;
    case FLAG_DOUBLE:
        *(double *)field = flag_parse_number(which->name, value);
        break;
    case FLAG_SECONDS:
        *(double *)field = parse_seconds(which, value);
        break;
    case FLAG_BYTES:
        *(uint64_t *)field = parse_bytes(which, value);
        break;
    case FLAG_SWITCH:
        fail(EXIT_BAD_INPUT, "%s takes no value", which->name);
    }
}

/* Reads the flag at arguments[0], and returns how many arguments it took. */
static size_t read_flag(const command *chosen, char **arguments, struct settings *given) {
    const flag *which = flag_find(chosen, arguments[0]);
    if (!which)
        refuse_unknown_flag(chosen, arguments[0]);

    const char *equals = strchr(arguments[0], '=');
    if (equals) {
        set_value(given, which, equals + 1);
        return 1;
    }
    if (which->kind == FLAG_SWITCH) {
        *(bool *)field_of(given, which) = true;
        return 1;
    }
    if (!arguments[1] || flag_find(chosen, arguments[1]))
        fail(EXIT_BAD_INPUT, "%s needs a value: %s %s", which->name, which->name, which->placeholder);
    set_value(given, which, arguments[1]);
    return 2;
}

static bool is_set(struct settings *given, const flag *which) {
    const void *field = field_of(given, which);
    return which->kind == FLAG_LIST ? ((const string_list *)field)->count > 0
                                    : *(const char *const *)field != NULL;
}

static void require(const command *chosen, const flag *which, struct settings *given) {
    if (which->required && !is_set(given, which))
        fail(EXIT_BAD_INPUT, "%s needs %s; usage: lockstep %s %s", chosen->name, which->name, chosen->name,
             chosen->usage);
}

bool flags_parse(const command *chosen, char **arguments, struct settings *given) {
    bool flags_ended = false;
    while (*arguments) {
        const char *argument = *arguments;
        bool asks_help = strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
        bool passes_on = chosen->operand_rule == OPERANDS_TAKE_UNKNOWN && is_set(given, &chosen->operand) &&
                         !asks_help && !flag_find(chosen, argument);
        if (flags_ended || passes_on || argument[0] != '-' || argument[1] == '\0') {
            if (!chosen->operand.name ||
                (chosen->operand.kind != FLAG_LIST && is_set(given, &chosen->operand)))
                fail(EXIT_BAD_INPUT, "unexpected argument '%s'; usage: lockstep %s %s", argument,
                     chosen->name, chosen->usage);
            set_value(given, &chosen->operand, *arguments++);
            flags_ended |= chosen->operand_rule == OPERAND_ENDS_FLAGS || strcmp(argument, "--") == 0;
        } else if (strcmp(argument, "--") == 0) {
            flags_ended = true;
            arguments++;
        } else if (asks_help) {
            return false;
        } else {
            arguments += read_flag(chosen, arguments, given);
        }
    }
    for (flag_cursor at = flag_first(chosen); at.current; flag_advance(&at))
        require(chosen, at.current, given);
    require(chosen, &chosen->operand, given);
    return true;
}
