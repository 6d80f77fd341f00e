#include <lockstep/base.h>

const char *ls_version(void) {
    return LS_VERSION;
}

int ls_numerics_version(void) {
    return 1;
}
