/* Randomness is addressed, not drawn: bits are a function of a key and a counter (Philox 4x32-10). */
#ifndef LS_CORE_RANDOM_H
#define LS_CORE_RANDOM_H

#include <stdint.h>

/* These numbers are part of the numerics version. */
typedef enum ls_purpose {
    LS_RANDOM_DROPOUT = 1,
    LS_RANDOM_INITIALISE = 2,
    LS_RANDOM_SHUFFLE = 3,
    LS_RANDOM_SAMPLE = 4, /* what a sampler chooses, beyond shuffling */
    LS_RANDOM_HOLD_OUT = 5,
    LS_RANDOM_GENERATE = 6,
    LS_RANDOM_AUGMENT = 7 /* crops and flips of images */
} ls_purpose;

typedef struct ls_random_key {
    uint32_t word[2];
} ls_random_key;

/* `occasion` is a step, an epoch, or the hash of a parameter's name. */
ls_random_key ls_random_key_for(uint64_t seed, ls_purpose purpose, uint64_t occasion);

uint64_t ls_random_bits(ls_random_key key, uint64_t index, uint32_t draw);

/* A number below `limit`. Each one's chance is within 2^-64 of its share. */
static inline uint64_t ls_random_below(ls_random_key key, uint64_t index, uint32_t draw, uint64_t limit) {
    return (uint64_t)((unsigned __int128)ls_random_bits(key, index, draw) * limit >> 64);
}

#endif
