#include "diff/tensor.h"

#include "message.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void tensor_free(tensor *stored) {
    free(stored->name);
    free(stored->dtype);
    free(stored->path);
    free(stored->shape);
    free(stored->ops);
}

void read_exactly(int fd, const char *path, uint64_t offset, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got < 0)
            fail_with_errno("read", path);
        if (got == 0)
            fail(EXIT_BAD_INPUT, "%s is truncated", path);
        done += (size_t)got;
    }
}

static size_t end_of(const tensor *stored) {
    return (size_t)(stored->offset + stored->count * stored->type->size);
}

void tensor_open(tensor_reader *reader, const tensor *stored) {
    *reader = (tensor_reader){.stored = stored, .fd = open(stored->path, O_RDONLY | O_CLOEXEC)};
    if (reader->fd < 0)
        fail_with_errno("read", stored->path);
    if (!stored->fortran_order || stored->rank < 2 || stored->count == 0)
        return;
    reader->mapping = mmap(NULL, end_of(stored), PROT_READ, MAP_SHARED, reader->fd, 0);
    if (reader->mapping == MAP_FAILED)
        fail_with_errno("map", stored->path);
    for (size_t axis = 0; axis < stored->rank; axis++)
        reader->stride[axis] = axis ? reader->stride[axis - 1] * stored->shape[axis - 1] : stored->type->size;
    reader->at = stored->offset;
}

static void advance(tensor_reader *reader) {
    for (size_t axis = reader->stored->rank; axis-- > 0;) {
        reader->at += reader->stride[axis];
        if (++reader->index[axis] < reader->stored->shape[axis])
            return;
        reader->at -= reader->index[axis] * reader->stride[axis];
        reader->index[axis] = 0;
    }
}

static void reverse(char *bytes, size_t size) {
    for (size_t i = 0; i < size / 2; i++) {
        char first = bytes[i];
        bytes[i] = bytes[size - 1 - i];
        bytes[size - 1 - i] = first;
    }
}

void tensor_read(tensor_reader *reader, void *elements, size_t count) {
    const tensor *stored = reader->stored;
    size_t size = stored->type->size;
    if (!reader->mapping)
        read_exactly(reader->fd, stored->path, stored->offset + reader->done * size, elements, count * size);
    for (size_t i = 0; reader->mapping && i < count; i++, advance(reader))
        memcpy((char *)elements + i * size, reader->mapping + reader->at, size);
    for (size_t i = 0; stored->big_endian && i < count; i++)
        reverse((char *)elements + i * size, size);
    reader->done += count;
}

void tensor_close(tensor_reader *reader) {
    if (reader->mapping)
        munmap((void *)reader->mapping, end_of(reader->stored));
    close(reader->fd);
}
