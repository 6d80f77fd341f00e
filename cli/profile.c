#include "profile.h"

#include "message.h"
#include "team.h"

#include <lockstep/profile.h>
#include <stdio.h>

void profile_start(settings *given) {
    if (given->profile)
        check(ls_profile_create(&given->layout.profile));
}

static void print_line(void *user, const char *line) {
    (void)user;
    fprintf(stderr, "%s\n", line);
}

void profile_finish(settings *given) {
    if (given->layout.profile && team_is_first())
        check(ls_profile_report(given->layout.profile, print_line, NULL));
    ls_profile_free(given->layout.profile);
    given->layout.profile = NULL;
}
