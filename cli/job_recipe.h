/* All that decides a job's bytes, apart from the rows themselves, as a JSON object. */
#ifndef CLI_JOB_RECIPE_H
#define CLI_JOB_RECIPE_H

#include "shard.h"
#include "stream.h"

/* Reads the whole model. `total` is the number of rows that were shared out among the shards, else 0.
 * Release the result with json_decref(). */
json_t *job_recipe(const char *command_name, const ls_model *model, const stream *flow, shard part,
                   uint64_t total);

/* The part of that which needs no input, and which ranks must have in common. */
json_t *job_recipe_of_rank(const char *command_name, const ls_model *model, const settings *given);

digest_text job_recipe_digest(json_t *recipe);

/* Adds "--top-k was 2 and is now 3", and so on for each difference. */
void job_recipe_add_changes(buffer *out, const json_t *earlier, json_t *now);

/* The same between two places: "--top-k is 2 there and 3 here". */
void job_recipe_add_differences(buffer *out, const json_t *there, json_t *here);

/* A JSON string for any bytes, or null for NULL. */
json_t *json_for_argument(const char *argument);

#endif
