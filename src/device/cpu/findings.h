/* The tuner's cache on disk. Each finding is a small file of its own that appears in one rename, so any
 * number of processes can share the folder with no lock. A file that cannot be read or written is no error.
 */
#ifndef LS_DEVICE_CPU_FINDINGS_H
#define LS_DEVICE_CPU_FINDINGS_H

#include "core/files.h"
#include "device/cpu/search.h"
#include "device/launch_name.h"

typedef struct ls_findings {
    ls_path folder; /* empty if there is none */
    ls_label machine;
} ls_findings;

void ls_findings_open(ls_findings *findings, const ls_kernels *kernels);

/* `subject` says all else that a finding depends on. Only a blocking that the tuner could have chosen is
 * read. */
bool ls_findings_read(const ls_findings *findings, const char *subject, ls_blocking *blocking);
void ls_findings_write(const ls_findings *findings, const char *subject, ls_finding found);

#endif
