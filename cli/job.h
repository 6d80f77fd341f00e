/* A model run over a stream, which can be split (--shard) and, into a file, stopped and continued (--resume).
 *
 * The results grow in X.lockstep-partial, and X.lockstep-progress gets a mark after each block. A mark holds
 * hashes of the input and the output so far, and is believed only if both still match. So the process may end
 * at any instruction, and the two files may reach the disk in any order.
 *
 * Among ranks, only the first has the input and the files. Each sees its share of a block as the block. */
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include "journal.h"
#include "models.h"
#include "relay.h"
#include "shard.h"
#include "stream.h"

typedef struct job {
    stream flow;
    runner engine;
    shard part;
    uint64_t total;       /* the input's rows, if they had to be counted */
    json_t *extra_recipe; /* NULL, or more that decides the results, by flag; the job releases it */
    const char *command_name;
    relay link;

    /* The rest is used only if the output is a file. */
    journal log;
    json_t *unfinished; /* the journal's heading, if an earlier run left work */
    json_t *recipe;     /* made when it is first needed, because that reads the whole model */
    uint64_t head_size; /* of a header, which every run writes anew and no mark covers */
    progress clock;
    double block_started, synced; /* by that clock */
} job;

/* Opens --out. The next two may follow in either order. */
void job_open(job *work, const char *command_name, const settings *given);

/* Opens the command's FILE, and takes over the request's `earlier`. */
void job_open_input(job *work, input_request request);

/* As kept_columns_choose(), once the input is open. */
void job_keep_columns(job *work, json_t *results);

/* Fills in `engine`. */
void job_load_model(job *work);

/* Call it once the kept columns are chosen and the output's header, if it has one, is pending. Moves to the
 * first row that is still to do. If --resume finds the job finished, the command ends here, with success. */
void job_start(job *work);

/* As stream_next(). */
bool job_next(job *work);

/* Puts the output in its place, and closes the stream and the engine. */
void job_close(job *work);

extern const flag job_flags[];

#define JOB_HEADING "Long jobs (with --out), and trials"

#endif
