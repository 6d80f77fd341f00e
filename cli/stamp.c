#include "stamp.h"

#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

static const char ATTRIBUTE[] = "user.lockstep.job";

/* The version changes with the journal's. */
#define VERSION "1"

enum {
    STAMP_SIZE = 128
};

void stamp_write(int fd, const stamp *made) {
    char text[STAMP_SIZE];
    snprintf(text, sizeof text, VERSION " %s %s %s", made->recipe.text, made->input.text, made->output.text);
    (void)fsetxattr(fd, ATTRIBUTE, text, strlen(text), 0);
}

bool stamp_read(int fd, stamp *made) {
    char text[STAMP_SIZE] = "";
    return fgetxattr(fd, ATTRIBUTE, text, sizeof text - 1) > 0 &&
           sscanf(text, VERSION " %32s %32s %32s", made->recipe.text, made->input.text, made->output.text) ==
               3;
}
