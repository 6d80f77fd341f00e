/* The inside of a comparison. */
#ifndef LS_CHECK_CLOSENESS_H
#define LS_CHECK_CLOSENESS_H

#include <lockstep/closeness.h>

/* How one element fares. A larger one is worse, field by field. */
typedef struct ls_deviation {
    bool fails;
    double ratio, distance;
} ls_deviation;

struct ls_closeness {
    ls_closeness_options options;
    ls_float_type a_type, b_type;
    ls_closeness_report report;
    ls_deviation worst;
    char message[768];
};

/* Writes the report as a sentence. */
void ls_closeness_describe(ls_closeness *closeness);

#endif
