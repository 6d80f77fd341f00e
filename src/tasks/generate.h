/* What a context keeps from one call of ls_generate() to the next. */
#ifndef LS_TASKS_GENERATE_H
#define LS_TASKS_GENERATE_H

typedef struct ls_generator ls_generator;

/* Accepts NULL. */
void ls_generator_free(ls_generator *generator);

#endif
