/* The records of a labelled table, as the samples that a task needs. */
#ifndef CLI_DATA_LABELLED_H
#define CLI_DATA_LABELLED_H

#include "input.h"

typedef struct labelled_file {
    const char *name;    /* for messages */
    ls_dataset *dataset; /* NULL if it is read in parts */
    task kind;           /* the one asked for, unless lists of labels made it multi-label */
    json_t *columns;     /* as run.json keeps them, for a later request's `earlier` */
    uint64_t skipped;
    bool has_fractions; /* every class is a number, and some are not whole */
    bool has_integers;  /* every label or tag is a whole number */
} labelled_file;

typedef struct labelled_reader labelled_reader;

/* Sets the name, the kind and the columns of *file, and the rest of it on reaching the end. All the arguments
 * must outlast the reader. With `may_widen`, a list of labels turns the task classify into multi-label. */
labelled_reader *labelled_open(labelled_file *file, const char *path, const settings *given,
                               input_request request, bool may_widen);

/* Adds records until they take `enough_bytes`, or the file ends; after that, none. */
void labelled_read(labelled_reader *reader, ls_dataset *dataset, size_t enough_bytes);

void labelled_close(labelled_reader *reader);

bool is_integer_label(ls_text label);

#endif
