/* Attention whose keys and values stay in a cache from one pass to the next.
 *
 * LS_STATE_CACHE_PAGES is an array of pages. A page holds 256 positions of one sample's tokens, or of its
 * source, for every layer and head, packed as the products read them. 256 is a product's block, so no chain
 * crosses a page. LS_STATE_CACHE_INDEX is an ls_cache_entry for each sample of the pass, and then the lists
 * of page numbers that those point to. */
#ifndef LS_GRAPH_OPS_CACHED_ATTENTION_H
#define LS_GRAPH_OPS_CACHED_ATTENTION_H

#include "graph/rewrite.h"

enum {
    LS_PAGE_POSITIONS = LS_BLOCK
};

typedef struct ls_cached_text {
    int32_t length; /* with the pass's own rows, which are its last and are added by the pass */
    int32_t pages;  /* where its list starts, in words from the start of the index */
} ls_cached_text;

typedef struct ls_cache_entry {
    ls_cached_text tokens, source;
} ls_cache_entry;

/* Replaces causal attention and attention to a source. A pass then holds only each sample's new tokens, and
 * its source only the first time. *page_size is in floats. */
LS_NODISCARD ls_status ls_cache_attention(ls_program *program, size_t *page_size);

#endif
