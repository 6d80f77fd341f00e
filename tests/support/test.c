#include "support/test.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static ls_path scratch;
static pid_t scratch_owner;

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
    (void)info, (void)type, (void)walk;
    return remove(path);
}

static void remove_scratch(void) {
    if (getpid() == scratch_owner)
        nftw(scratch.text, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

ls_path scratch_path(const char *name) {
    if (!scratch_owner) {
        const char *parent = getenv("TMPDIR");
        assert_ok(ls_path_format(&scratch, "%s/lockstep-test-XXXXXX", parent && *parent ? parent : P_tmpdir));
        assert_non_null(mkdtemp(scratch.text));
        scratch_owner = getpid();
        atexit(remove_scratch);
    }
    ls_path path;
    assert_ok(ls_path_format(&path, "%s/%s", scratch.text, name));
    return path;
}

ls_path scratch_file(const char *name, const void *data, size_t size) {
    ls_path path = scratch_path(name), folder = path;
    *strrchr(folder.text, '/') = '\0';
    assert_ok(ls_make_folders(folder.text));
    FILE *file = fopen(path.text, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

ls_path real_data_path(const char *name) {
    const char *root = getenv("LOCKSTEP_DATA");
    ls_path path;
    assert_ok(ls_path_format(&path, "%s/%s", root ? root : LS_SOURCE_DIR "/../shared/data", name));
    if (access(path.text, R_OK) != 0) {
        print_message("skipped: %s is absent; set LOCKSTEP_DATA to the folder of data sets\n", path.text);
        skip();
    }
    return path;
}
