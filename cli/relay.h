/* A stream's blocks, shared among ranks. Only the first rank has the input and the output. It keeps the first
 * rows of each block and hands out the rest; what the others add to their output comes back in order. */
#ifndef CLI_RELAY_H
#define CLI_RELAY_H

#include "stream.h"

typedef struct relay {
    size_t block_rows; /* on the first rank, the whole block's */
    bool is_out;       /* a block has been handed out, and not collected */
    uint64_t cut_told; /* of this rank's texts that were cut */
    buffer message;
} relay;

/* Every rank calls all three. This one tells the others what a record holds. */
void relay_start(stream *flow);

/* Once the first rank has read a block, leaves each rank's share in its `flow`. A share may be empty. Returns
 * false at the end of the input. */
bool relay_hand_out(relay *link, stream *flow);

/* Makes the first rank's block whole again, with all its results. `cut` is how many texts this rank has cut
 * so far. Returns, on the first rank, how many the others cut in this block. */
uint64_t relay_collect(relay *link, stream *flow, uint64_t cut);

#endif
