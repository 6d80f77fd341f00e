/* What a single field looks like: a figure, a phrase, or a column's name. */
#ifndef LS_TABLE_CELL_H
#define LS_TABLE_CELL_H

#include <lockstep/base.h>

/* White space is ASCII's, and the no-break space. */
ls_text ls_cell_trim(ls_text cell);
bool ls_cell_is_blank(ls_text cell);

/* Equal but for padding and the case of ASCII letters. */
bool ls_cells_match(ls_text a, ls_text b);

/* Roughly: in scripts that are written without spaces, every four characters count as a word. */
size_t ls_cell_words(ls_text cell);

/* A number, date, time or code: nearly all digits and punctuation. */
bool ls_cell_is_figure(ls_text cell);

/* Several words and a full stop. A question is not one: forms name their columns by questions. */
bool ls_cell_is_statement(ls_text cell);

/* Short enough for a column's name, and neither a figure nor a sentence. */
bool ls_cell_could_be_name(ls_text cell);

typedef enum ls_role {
    LS_ROLE_UNKNOWN,
    LS_ROLE_TEXT,
    LS_ROLE_LABEL,
    LS_ROLE_OTHER /* ids, dates, authors: never chosen unasked */
} ls_role;

enum {
    LS_RANK_WEAK = 1, /* "title", "customer_review", "sentence1" */
    LS_RANK_USUAL,    /* "sentence", "category" */
    LS_RANK_EXACT     /* "text", "label" */
};

typedef struct ls_meaning {
    ls_role role;
    int rank;
} ls_meaning;

/* What a column of this name usually holds. */
ls_meaning ls_name_meaning(ls_text name);

#endif
