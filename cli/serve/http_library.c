#include "serve/http_library.h"

#include "message.h"

#include <dlfcn.h>

#define LIBRARY "libmicrohttpd.so.12"

http_library mhd;

static void *must_find(void *found) {
    if (!found)
        fail(EXIT_TROUBLE, "serve needs libmicrohttpd (Debian's libmicrohttpd12): %s", dlerror());
    return found;
}

void http_library_load(void) {
    void *library = must_find(dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL));
#define FIND(name) mhd.name = (__typeof__(mhd.name))must_find(dlsym(library, "MHD_" #name));
    MHD_FUNCTIONS(FIND)
}
