#include "core/random.h"

#include <Random123/philox.h>

static uint64_t philox(ls_random_key key, uint64_t low, uint32_t high) {
    philox4x32_ctr_t counter = {{(uint32_t)low, (uint32_t)(low >> 32), high, 0}};
    philox4x32_ctr_t bits = philox4x32(counter, ((philox4x32_key_t){{key.word[0], key.word[1]}}));
    return (uint64_t)bits.v[1] << 32 | bits.v[0];
}

static ls_random_key key_of(uint64_t bits) {
    return (ls_random_key){{(uint32_t)bits, (uint32_t)(bits >> 32)}};
}

ls_random_key ls_random_key_for(uint64_t seed, ls_purpose purpose, uint64_t occasion) {
    return key_of(philox(key_of(seed), occasion, purpose));
}

uint64_t ls_random_bits(ls_random_key key, uint64_t index, uint32_t draw) {
    return philox(key, index, draw);
}
