/* Makes chosen allocations or file operations fail, in a program with one thread. */
#ifndef LS_TEST_FAULTS_H
#define LS_TEST_FAULTS_H

#include <stdbool.h>
#include <stddef.h>

typedef enum fault_kind {
    FAULT_MEMORY, /* malloc and its kin in any library, and mmap */
    FAULT_FILES   /* opening, listing, reading, writing, syncing, renaming, locking and making folders */
} fault_kind;

typedef struct fault {
    fault_kind kind;
    size_t first; /* call that fails, from 1; 0: none */
    bool lasts;   /* every later one fails too */
} fault;

typedef struct fault_report {
    size_t calls;        /* of that kind */
    long blocks, mapped; /* allocations, and mapped bytes, that were not given back */
} fault_report;

void faults_begin(fault planned);
fault_report faults_end(void);

#endif
