/* --dump: every intermediate value of a run, as a safetensors file for `lockstep diff`. A process makes one.
 */
#ifndef CLI_DUMP_H
#define CLI_DUMP_H

#include "settings.h"

/* A tensor's note in a dump: its place in the order of computing, and its ops. */
#define DUMP_NOTE_PREFIX "op "

#define DUMP_FLAG(which)                                                                                     \
    {                                                                                                        \
        "--dump", "FILE", FLAG_NAME, SETTING(dump),                                                          \
            .help = "for lockstep diff, write the values that " which                                        \
                    " ops leave in memory; with --no-fuse, all"                                              \
    }
#define DUMP_HASHES_FLAG                                                                                     \
    {                                                                                                        \
        "--dump-hashes", "FILE", FLAG_NAME, SETTING(dump_hashes),                                            \
            .help = "the same with only a hash of each row, which is far smaller"                            \
    }

/* Returns whether a dump is asked for. Then give dump_value() to the library, which may pass it any `user`.
 */
bool dump_start(const settings *given);
ls_watcher dump_value;

/* Both of those, for a context. */
void dump_context(ls_context *context, const settings *given);

/* The first writes the file. Both do nothing unless a dump has been started. */
void dump_finish(void);
void dump_abandon(void);

#endif
