/* What a model runs, and where its time goes. The texts are for people, and may change with any release.
 * docs/tuning.md explains them. */
#ifndef LOCKSTEP_PROFILE_H
#define LOCKSTEP_PROFILE_H

#include <lockstep/layout.h>
#include <lockstep/model.h>

LS_BEGIN_DECLS

/* Is given a text line by line, without the line breaks. `line` lasts until it returns. */
typedef void ls_line_writer(void *user, const char *line);

/* Put it in the layout of any number of contexts and trainers that run on the CPU; threads may share it.
 * On success the caller releases *out with ls_profile_free(), after those; on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_profile_create(ls_profile **out);

/* Accepts NULL. */
LS_API void ls_profile_free(ls_profile *profile);

/* Writes a table of the launches since the last report, if there were any, and forgets them. It measures the
 * CPU's peak for that, so call it while nothing else runs. `write` must not use the profile; if it is NULL,
 * as after a warm-up, the launches are only forgotten. */
LS_API LS_NODISCARD ls_status ls_profile_report(ls_profile *profile, ls_line_writer *write, void *user);

/* Lists the launches that the model compiles to, and their memory, for inference and then for training. It
 * loads no weights. `layout` may be NULL, and `precision` is as in ls_inference_options. */
LS_API LS_NODISCARD ls_status ls_model_list_plans(const ls_model *model, const ls_layout *layout,
                                                  const char *precision, ls_line_writer *write, void *user);

LS_END_DECLS

#endif
