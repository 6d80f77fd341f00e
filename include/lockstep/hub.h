/* Model names to folders, through the standard Hugging Face cache. */
#ifndef LOCKSTEP_HUB_H
#define LOCKSTEP_HUB_H

#include <lockstep/base.h>

LS_BEGIN_DECLS

/* Called now and then while `file` downloads, and once with done == total. Return false to cancel. */
typedef bool ls_download_listener(void *user, const char *file, uint64_t done, uint64_t total);

typedef struct ls_hub_options {
    size_t size;          /* set by ls_hub_options_init() */
    const char *revision; /* a branch, tag or commit; NULL means main */
    bool offline;         /* never use the network; HF_HUB_OFFLINE also turns this on */
    bool refresh;         /* ask the hub for the revision's newest commit even if the cache holds one */
    bool tokenizer_only;  /* leave out the weights */
    ls_download_listener *progress;
    void *user;
} ls_hub_options;

/* Fills in the defaults. Pass sizeof *options. */
LS_API void ls_hub_options_init(ls_hub_options *options, size_t size);

/* Writes the path of the folder that holds `model` into `folder`, which has room for `capacity` bytes.
 * `model` is a folder, which is used as it is, or a hub name, whose missing files are downloaded into the
 * cache. `options` may be NULL. */
LS_API LS_NODISCARD ls_status ls_hub_resolve(const char *model, const ls_hub_options *options, char *folder,
                                             size_t capacity);

LS_END_DECLS

#endif
