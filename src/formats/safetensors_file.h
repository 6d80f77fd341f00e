/* One safetensors file: a little-endian u64, that many bytes of JSON header, then the tensors' bytes. */
#ifndef LS_FORMATS_SAFETENSORS_FILE_H
#define LS_FORMATS_SAFETENSORS_FILE_H

#include "formats/json.h"
#include "formats/safetensors.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are read and written without swapping");

typedef struct ls_safetensors_file ls_safetensors_file;

typedef struct ls_safetensors_entry {
    ls_stored_tensor tensor; /* first, so that a tensor's address is its entry's */
    ls_safetensors_file *file;
    uint64_t begin, end; /* bytes from the start of the file */
} ls_safetensors_entry;

struct ls_safetensors_file {
    char *path;
    int fd;
    uint64_t size;
    json_t *header;   /* owns the entries' strings */
    json_t *metadata; /* NULL for none */
    ls_safetensors_entry *entries;
    size_t count;
    _Atomic(void *) mapping; /* made by the first view */
};

/* Opens a file and checks that its header accounts for every byte. */
LS_NODISCARD ls_status ls_safetensors_file_open(ls_safetensors_file **out, const char *path);
void ls_safetensors_file_close(ls_safetensors_file *file);

LS_NODISCARD ls_status ls_safetensors_file_read(const ls_safetensors_file *file, uint64_t offset, void *data,
                                                size_t size);

#endif
