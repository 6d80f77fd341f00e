/* Keeps a program that prints without end from filling the disk: a long log loses its middle. Both do what
 * they can, and never fail. */
#ifndef CLI_CHILD_LOG_H
#define CLI_CHILD_LOG_H

/* While the program appends: gives the middle's space back, where the file system has holes. */
void child_log_hollow(const char *path);

/* After it has ended: puts a line that says what is missing in place of the middle. */
void child_log_close_up(const char *path);

#endif
