/* One job under many layouts. */
#ifndef CLI_VERIFY_SURVEY_H
#define CLI_VERIFY_SURVEY_H

#include "verify/user_job.h"

/* Returns the object that `verify --json` prints. The workshop must be open. */
json_t *survey_layouts(const user_job *job, const verify_settings *given);

/* The same, for people. */
void print_survey(const json_t *result);

#endif
