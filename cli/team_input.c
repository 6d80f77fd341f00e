#include "team_input.h"

#include "input.h"
#include "message.h"
#include "team.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PIECE_BYTES = 1 << 20
};

static bool is_standard_input(const char *path) {
    return strcmp(path, "-") == 0;
}

static void copy_standard_input(void) {
    int copy = memfd_create("standard input", MFD_CLOEXEC);
    if (copy < 0)
        fail_with_errno("keep", "standard input");
    char *own = allocate(PIECE_BYTES, 1);
    ls_text piece;
    do {
        size_t size = team_is_first() ? fread(own, 1, PIECE_BYTES, stdin) : 0;
        if (ferror(stdin))
            fail_with_errno("read", "standard input");
        piece = team_gather((ls_text){own, size});
        if (write(copy, piece.data, piece.size) != (ssize_t)piece.size)
            fail_with_errno("keep", "standard input");
    } while (piece.size == PIECE_BYTES);
    if (lseek(copy, 0, SEEK_SET) != 0 || dup2(copy, STDIN_FILENO) < 0)
        fail_with_errno("keep", "standard input");
    clearerr(stdin);
    close(copy);
    free(own);
}

void team_input_share(const char *path) {
    if (!is_standard_input(path) && !can_be_read_twice(path))
        fail(EXIT_BAD_INPUT, "every rank reads %s, so it must be a regular file, or - for standard input",
             path);
    team_compare(must_have(json_pack("{ss}", "FILE", is_standard_input(path) ? "standard input" : "a path")));
    if (is_standard_input(path))
        copy_standard_input();
}

/* A file that cannot be read has been reported, or skipped, by now. */
static void add_file(digest *sum, const char *path) {
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    digest_add_file(sum, fd, 0, UINT64_MAX, path);
    close(fd);
}

/* An image's class is the name of its folder. */
static void add_images(digest *sum, const char *path) {
    image_folder folder = image_folder_list(path);
    buffer bytes = {0};
    for (size_t i = 0; i < folder.images.count; i++) {
        const char *image = folder.images.items[i], *name = image + folder.prefix_size;
        digest_add(sum, name, strlen(name) + 1);
        if (!image_file_read(&bytes, image))
            digest_add(sum, bytes.data, bytes.size);
    }
    buffer_free(&bytes);
    image_folder_free(&folder);
}

digest_text team_input_fingerprint(const char *path, bool holds_images) {
    digest *sum = digest_create();
    if (holds_images)
        add_images(sum, path);
    else if (!is_standard_input(path))
        add_file(sum, path);
    digest_text text = digest_read(sum);
    digest_free(sum);
    return text;
}
