/* An optimizer's state as bytes: a header, then each tensor's kept arrays, all little-endian. */
#include "optim/optimizer.h"

#include <xxhash.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the state is stored as it lies in memory");

enum {
    STATE_VERSION = 1
};

static const char magic[8] = "lsoptim";

typedef struct state_header {
    char magic[8];
    uint64_t version;
    uint64_t checksum;    /* of all that follows it */
    uint64_t fingerprint; /* of what the arrays mean */
    int64_t updates;
} state_header;

static size_t kept_bytes(const ls_optimizer *optimizer, size_t tensor, size_t which) {
    return optimizer->kept[tensor][which].buffer ? optimizer->entries[tensor].size * sizeof(float) : 0;
}

static uint64_t fingerprint(const ls_optimizer *optimizer) {
    uint64_t hash = XXH3_64bits(optimizer->rule.name, strlen(optimizer->rule.name));
    const char *name;
    for (size_t s = 0; (name = ls_update_rule_state_name(&optimizer->rule, s)); s++)
        hash = XXH3_64bits_withSeed(name, strlen(name), hash);
    for (size_t i = 0; i < optimizer->table.count; i++) {
        const uint64_t shape[] = {optimizer->entries[i].size, optimizer->entries[i].narrow_type,
                                  kept_bytes(optimizer, i, LS_MASTER)};
        hash = XXH3_64bits_withSeed(shape, sizeof shape, hash);
    }
    return hash;
}

static uint64_t checksum(const char *state, size_t size) {
    return XXH3_64bits(state + offsetof(state_header, fingerprint),
                       size - offsetof(state_header, fingerprint));
}

size_t ls_optimizer_state_size(const ls_optimizer *optimizer) {
    size_t size = sizeof(state_header);
    for (size_t i = 0; i < optimizer->table.count; i++)
        for (size_t which = 0; which < LS_KEPT_ARRAYS; which++)
            size += kept_bytes(optimizer, i, which);
    return size;
}

ls_status ls_optimizer_save(const ls_optimizer *optimizer, void *state, size_t size) {
    LS_REQUIRE(optimizer && state && size == ls_optimizer_state_size(optimizer));
    ls_device *device = optimizer->table.device;
    char *next = (char *)state + sizeof(state_header);
    for (size_t i = 0; i < optimizer->table.count; i++)
        for (size_t which = 0; which < LS_KEPT_ARRAYS; which++) {
            size_t bytes = kept_bytes(optimizer, i, which);
            if (bytes)
                LS_TRY(device->download(device, next, optimizer->kept[i][which], bytes));
            next += bytes;
        }
    state_header header = {
        .version = STATE_VERSION, .fingerprint = fingerprint(optimizer), .updates = optimizer->updates};
    memcpy(header.magic, magic, sizeof magic);
    memcpy(state, &header, sizeof header);
    header.checksum = checksum(state, size);
    memcpy(state, &header, sizeof header);
    return LS_OK;
}

static ls_status read_header(state_header *header, const ls_optimizer *optimizer, const void *state,
                             size_t size) {
    if (size < sizeof *header || memcmp(state, magic, sizeof magic) != 0)
        return ls_fail(LS_ERR_FORMAT, "these bytes are not an optimizer's state");
    memcpy(header, state, sizeof *header);
    if (header->version > STATE_VERSION)
        return ls_fail(LS_ERR_FORMAT, "the optimizer's state is from a newer lockstep than %s", ls_version());
    if (header->version != STATE_VERSION || header->checksum != checksum(state, size) ||
        header->updates < 0 || header->updates > INT64_MAX / 2)
        return ls_fail(LS_ERR_FORMAT, "the optimizer's state is damaged or cut short");
    if (header->fingerprint != fingerprint(optimizer) || size != ls_optimizer_state_size(optimizer))
        return ls_fail(
            LS_ERR_FORMAT,
            "the state is not for this %s: the optimizer, its form of momentum, its master weights "
            "or its tensors' lengths and types differ",
            optimizer->rule.name);
    return LS_OK;
}

ls_status ls_optimizer_restore(ls_optimizer *optimizer, const void *state, size_t size) {
    LS_REQUIRE(optimizer && state);
    state_header header;
    LS_TRY(read_header(&header, optimizer, state, size));
    ls_device *device = optimizer->table.device;
    const char *next = (const char *)state + sizeof header;
    for (size_t i = 0; i < optimizer->table.count; i++)
        for (size_t which = 0; which < LS_KEPT_ARRAYS; which++) {
            size_t bytes = kept_bytes(optimizer, i, which);
            if (bytes)
                LS_TRY(device->upload(device, optimizer->kept[i][which], next, bytes));
            next += bytes;
        }
    optimizer->updates = header.updates;
    return LS_OK;
}
