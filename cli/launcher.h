/* What a launcher, such as mpirun or srun, says about this process through its environment. */
#ifndef CLI_LAUNCHER_H
#define CLI_LAUNCHER_H

#include <stddef.h>

typedef struct launcher {
    const char *variable; /* that shows this process to be one of several; NULL if none does */
    size_t processes;     /* there are at least so many */
} launcher;

launcher launcher_find(void);

/* Unless told how to bind, mpirun pins each of two ranks to one core, and the rest of the machine idles. This
 * takes back the cores that mpirun itself may use. Call it before any thread starts. */
void launcher_undo_default_binding(void);

#endif
