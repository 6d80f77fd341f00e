/* Commands and their flags are tables, from which come both the parser and --help. */
#ifndef CLI_FLAGS_H
#define CLI_FLAGS_H

#include <lockstep/base.h>

struct settings;

/* Release `items` with free(). */
typedef struct string_list {
    const char **items;
    size_t count;
} string_list;

/* Each kind names the type of the field that it sets. No number may be negative. */
typedef enum flag_kind {
    FLAG_SWITCH,    /* bool */
    FLAG_NAME,      /* const char *, never empty */
    FLAG_TEXT,      /* const char * */
    FLAG_LIST,      /* string_list: the flag may be repeated */
    FLAG_CHARACTER, /* char */
    FLAG_INT32,
    FLAG_INT64,
    FLAG_UINT64,
    FLAG_DOUBLE,
    FLAG_SECONDS, /* double, from a time such as 90, 45m or 1:30:00 */
    FLAG_BYTES    /* uint64_t, from a size such as 800M */
} flag_kind;

typedef struct flag {
    const char *name;        /* NULL ends a table */
    const char *placeholder; /* for the value, in --help */
    flag_kind kind;
    size_t field;  /* its offset in struct settings */
    int least;     /* the smallest integer allowed; 1 also refuses a time of 0 */
    bool required; /* for a FLAG_NAME */
    const char *help;
    const char *otherwise; /* the default in words; NULL: the field's initial value, if it has one */
} flag;

typedef struct flag_section {
    const char *heading; /* NULL ends a list */
    const flag *tables[5];
} flag_section;

/* What a command does with arguments that are not its own flags. */
typedef enum operand_rule {
    OPERANDS_AMONG_FLAGS,
    OPERAND_ENDS_FLAGS,   /* the first begins another program's command line */
    OPERANDS_TAKE_UNKNOWN /* from the first on, flags that it lacks are operands too */
} operand_rule;

typedef struct command {
    const char *name, *summary;
    const char *usage, *description, *examples;
    flag operand; /* the argument that is no flag, if it has a name; several, if it is a FLAG_LIST */
    operand_rule operand_rule;
    const flag_section *sections;
    void (*run)(const struct settings *given);
} command;

/* Walks the flags of a command in order. Past the last, `current` is NULL. */
typedef struct flag_cursor {
    const flag_section *section;
    size_t table;
    const flag *current;
} flag_cursor;

flag_cursor flag_first(const command *chosen);
void flag_advance(flag_cursor *at);

/* The flag that `argument` names, with or without "=value"; NULL if the command has none. */
const flag *flag_find(const command *chosen, const char *argument);

/* Reads a number of 0 or more, or ends the command with a usage error that names the flag. */
double flag_parse_number(const char *name, const char *value);

/* Reads `arguments`, which end with NULL, into `given`, or ends the command with a usage error.
 * Returns false if they ask for help instead. */
bool flags_parse(const command *chosen, char **arguments, struct settings *given);

#endif
