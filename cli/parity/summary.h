/* A comparison's result, for people and for programs. */
#ifndef CLI_PARITY_SUMMARY_H
#define CLI_PARITY_SUMMARY_H

#include "parity/comparison.h"

void print_comparison(const comparison *work);

/* The caller owns the result. */
json_t *comparison_to_json(const comparison *work);

/* Says on standard error why there is no verdict, and which flag would help. */
void explain_inconclusive(const comparison *work);

#endif
