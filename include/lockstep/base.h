/* Statuses, messages and text: what every other header uses.
 *
 * A struct that starts with `size` is set up by its _init function, and may gain fields in later releases.
 * One that only the library makes may too. All others are final. */
#ifndef LOCKSTEP_BASE_H
#define LOCKSTEP_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LS_API __attribute__((visibility("default")))
#define LS_NODISCARD __attribute__((warn_unused_result))

#ifdef __cplusplus
#define LS_BEGIN_DECLS extern "C" {
#define LS_END_DECLS }
#else
#define LS_BEGIN_DECLS
#define LS_END_DECLS
#endif

LS_BEGIN_DECLS

/* Later releases may add values: treat one that you do not know as a failure. */
typedef enum ls_status {
    LS_OK = 0,
    LS_ERR_ARGUMENT = 1,    /* a setting or argument is invalid */
    LS_ERR_NOT_FOUND = 2,   /* a file, model, column or name does not exist, or may not be read */
    LS_ERR_FORMAT = 3,      /* a file or text is malformed or inconsistent */
    LS_ERR_UNSUPPORTED = 4, /* the input is valid, but needs something that lockstep lacks */
    LS_ERR_BAD_ROW = 5,     /* one row of a table is malformed; the rest can still be read */
    LS_ERR_EXISTS = 6,      /* the output exists, and overwriting was not asked for */
    LS_ERR_IO = 7,          /* reading or writing failed */
    LS_ERR_NETWORK = 8,     /* a download failed, or other ranks cannot be reached */
    LS_ERR_NOMEM = 9,       /* memory or threads ran out */
    LS_ERR_NUMERIC = 10,    /* a NaN or an infinity arose, or compared values are not close */
    LS_ERR_CANCELLED = 11,  /* the caller asked to stop */
    LS_ERR_INTERNAL = 12,   /* a bug in lockstep */
    LS_ERR_BUSY = 13        /* another run is using the output */
} ls_status;

/* The value of a setting that lockstep should choose. */
#define LS_AUTO (-1)

typedef enum ls_float_type {
    LS_FLOAT32 = 0,
    LS_BFLOAT16 = 1,
    LS_FLOAT16 = 2,
    LS_FLOAT64 = 3
} ls_float_type;

/* UTF-8 bytes. They need no terminator and may contain NUL. */
typedef struct ls_text {
    const char *data;
    size_t size;
} ls_text;

/* Bytes of any other kind. */
typedef struct ls_bytes {
    const void *data;
    size_t size;
} ls_bytes;

/* Says why this thread's latest failed call failed. Valid until its next call into the library. */
LS_API const char *ls_last_error(void);

/* "MAJOR.MINOR.PATCH" */
LS_API const char *ls_version(void);

/* Equal recipes give equal bits in all releases that share this number. */
LS_API int ls_numerics_version(void);

LS_END_DECLS

#endif
