/* What the flags of verify, diff and flaky say. */
#ifndef CLI_CHECK_SETTINGS_H
#define CLI_CHECK_SETTINGS_H

#include "flags.h"

typedef struct verify_settings {
    string_list job;       /* train or embed and its arguments, or a run.json */
    string_list layouts;   /* instead of those that the machine suggests */
    int32_t steps, rows;   /* 0: the default */
    double time_limit;     /* 0: none */
    const char *keep_path; /* a folder for the runs, which then stay */
} verify_settings;

typedef struct diff_settings {
    string_list paths;
    const char *atol, *rtol; /* NULL unless they are given */
    int64_t ulps;
    bool equal_nan, all;
} diff_settings;

typedef struct flaky_settings {
    string_list command;
    int32_t runs, jobs, repeats; /* the last two are 0 for their defaults */
    double time_limit;           /* likewise */
    const char *seed, *false_failures, *logs;
} flaky_settings;

#endif
