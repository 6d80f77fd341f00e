/* The result of an evaluation. */
#ifndef LOCKSTEP_METRICS_H
#define LOCKSTEP_METRICS_H

#include <lockstep/base.h>

LS_BEGIN_DECLS

/* The calls below take NULL, which ls_trainer_metrics() may give, for a result that has no figures. */
typedef struct ls_metrics ls_metrics;

/* Only the library makes these, so later releases can add fields at the end. */
typedef struct ls_class_metrics {
    const char *label;
    uint64_t support;   /* samples that have this label */
    uint64_t predicted; /* samples that were given it */
    double precision, recall, f1;
} ls_class_metrics;

/* Accepts NULL. */
LS_API void ls_metrics_free(ls_metrics *metrics);

/* The names of the task's figures, from index 0, which is "loss"; NULL past the last. docs/tasks.md defines
 * them. */
LS_API const char *ls_metrics_name(const ls_metrics *metrics, size_t index);

/* One of those, or "samples". NaN for any other name, and for a correlation with something constant. */
LS_API double ls_metrics_value(const ls_metrics *metrics, const char *name);

/* The figures of class or entity type `id`, owned by `metrics`; NULL past the last class. */
LS_API const ls_class_metrics *ls_metrics_class(const ls_metrics *metrics, size_t id);

LS_END_DECLS

#endif
