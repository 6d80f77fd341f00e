/* The command as one of several ranks. Only the first speaks, and all end together with one message.
 * A rank that fails waits for the others' next meeting, so hold one before each call that the ranks share. */
#ifndef CLI_TEAM_H
#define CLI_TEAM_H

#include <lockstep/ranks.h>

#include <jansson.h>

/* Joins the other ranks if a launcher started several, or ends the command if that cannot be done. */
void team_join(void);

/* NULL for a process on its own. */
ls_ranks *team_ranks(void);

static inline bool team_is_first(void) {
    return ls_ranks_index(team_ranks()) == 0;
}

/* Waits for all ranks, and ends the command if one has failed, or ended, since the last meeting. */
void team_meet(void);

/* These three need ranks, and begin with a meeting. */

/* Every rank gives its bytes, and gets the first rank's. The second call gives any rank's. They last until
 * the team's next use. */
ls_text team_gather(ls_text own);
ls_text team_gathered(size_t rank);

/* Returns the first rank's `value`, for the caller to release. Takes over `value`, which may be NULL on the
 * other ranks. */
json_t *team_take_from_first(json_t *value);

/* Ends the command, with the differences, unless all ranks give the same object. Takes over `own`. */
void team_compare(json_t *own);

/* Brackets a callback from a shared call. The others cannot meet then, so a rank that fails ends alone, and
 * the launcher ends the rest. */
void team_set_busy(bool busy);

/* The last meeting. `line` is this rank's error, or NULL; one of the ranks prints its own. Returns the exit
 * status that they all share. */
int team_leave(int status, const char *line);

#endif
