#include "parity/plan.h"

#include "message.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_PAIRS = 100000,
    DEFAULT_MAX_SECONDS = 5 * 60
};

/* Reads a plain, finite number from the start of `text`, and returns what follows; NULL if there is none. */
static const char *read_number(const char *text, double *number) {
    char *end;
    *number = strtod(text, &end);
    size_t length = (size_t)(end - text);
    bool plain = length > 0 && length <= strspn(text, "0123456789.eE+-") && *text != '-';
    return plain && isfinite(*number) ? end : NULL;
}

/* A bare 5 is refused: it could mean 5% or 500%. */
static double parse_fraction(const char *name, const char *text, const char *examples) {
    double number;
    const char *unit = read_number(text, &number);
    if (unit && strcmp(unit, "%") == 0)
        return number / 100;
    if (!unit || *unit || number >= 1)
        fail(EXIT_BAD_INPUT, "%s takes a percentage or a fraction below 1, such as %s, not '%s'", name,
             examples, text);
    return number;
}

parity_plan plan_comparison(const parity_settings *given) {
    parity_plan plan = {.margin = parse_fraction("--margin", given->margin, "5% or 0.05"),
                        .memory_margin = NAN,
                        .confidence = parse_fraction("--confidence", given->confidence, "95% or 0.95"),
                        .max_seconds = INFINITY,
                        .stops_when_decided = !given->pairs};
    if (given->memory_margin)
        plan.memory_margin = parse_fraction("--memory-margin", given->memory_margin, "5% or 0.05");
    if (plan.confidence < 0.5 || plan.confidence >= 1)
        fail(EXIT_BAD_INPUT, "--confidence must be at least 50%% and below 100%%, not %s", given->confidence);
    if (given->max_seconds > 0)
        plan.max_seconds = given->max_seconds;
    else if (!given->pairs)
        plan.max_seconds = DEFAULT_MAX_SECONDS;

    if (given->pairs && given->max_pairs)
        fail(EXIT_BAD_INPUT, "give --pairs or --max-pairs, not both");
    int32_t pairs = given->pairs ? given->pairs : given->max_pairs;
    if (pairs > MOST_PAIRS)
        fail(EXIT_BAD_INPUT, "a comparison takes at most %d pairs, not %d", MOST_PAIRS, (int)pairs);
    plan.max_pairs = pairs ? (size_t)pairs : MOST_PAIRS;
    return plan;
}
