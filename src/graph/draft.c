#include "graph/draft.h"

#include <stdarg.h>
#include <stdio.h>
#include <xxhash.h>

enum {
    INDEX_BITS = 16
};

ls_status ls_graph_create(ls_graph **out) {
    LS_REQUIRE(out);
    ls_draft *draft = ls_alloc(1, sizeof *draft);
    *out = (ls_graph *)draft;
    if (!draft)
        return ls_fail_nomem();
    draft->inputs.longest = LS_MAX_DRAFT_TOKENS;
    return LS_OK;
}

void ls_graph_free(ls_graph *graph) {
    if (!graph)
        return;
    ls_free(((ls_draft *)graph)->tensors);
    ls_graph_release(graph);
    ls_free(graph);
}

/* The address tells living graphs apart. A new one may have a freed one's, and then the hash does. */
static ls_tensor handle_for(const ls_draft *draft, size_t index) {
    return ((uintptr_t)draft ^ draft->hash) << INDEX_BITS | index;
}

size_t ls_tensor_index(ls_tensor tensor) {
    return tensor & ((1U << INDEX_BITS) - 1);
}

static const char *describe(unsigned kinds) {
    switch (kinds) {
    case LS_TENSOR_MATRIX:
        return "a matrix";
    case LS_TENSOR_VECTOR:
        return "a vector";
    case LS_TENSOR_TOKEN_ROWS:
        return "a value with a row for each token";
    case LS_TENSOR_SAMPLE_ROWS:
        return "a value with a row for each sample";
    case LS_TENSOR_LOSS:
        return "a loss";
    default:
        return "a value with a row for each token or sample";
    }
}

ls_status ls_draft_find(ls_draft_tensor *out, const ls_draft *draft, ls_tensor tensor, unsigned kinds,
                        const char *what) {
    *out = (ls_draft_tensor){0};
    size_t index = ls_tensor_index(tensor);
    if (index == 0 || index > draft->tensor_count || tensor != draft->tensors[index].handle)
        return ls_fail(LS_ERR_ARGUMENT, "%s is not a tensor of this graph", what);
    if (!(draft->tensors[index].kind & kinds))
        return ls_fail(LS_ERR_ARGUMENT, "%s must be %s, but is %s", what, describe(kinds),
                       describe(draft->tensors[index].kind));
    *out = draft->tensors[index];
    return LS_OK;
}

ls_draft_call ls_draft_begin(ls_graph *graph, const char *name) {
    ls_draft_call call = {.draft = (ls_draft *)graph, .name = name};
    ls_draft_note(&call, name, strlen(name));
    ls_draft_require(&call, !graph || call.draft->tensor_count < LS_MAX_DRAFT_TENSORS,
                     "a graph may have at most %d tensors", LS_MAX_DRAFT_TENSORS);
    return call;
}

/* Keeps this thread's message, which other calls may replace before it is reported. */
static void keep_failure(ls_draft_call *call, ls_status status) {
    ls_draft *draft = call->draft;
    draft->graph.status = ls_fail(status, "%s(), for the graph's tensor %zu: %s", call->name,
                                  draft->tensor_count + 1, ls_last_error());
    snprintf(draft->message, sizeof draft->message, "%s", ls_last_error());
}

bool ls_draft_require(ls_draft_call *call, bool holds, const char *format, ...) {
    if (holds || !ls_draft_is_sound(call))
        return ls_draft_is_sound(call);
    char cause[LS_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    keep_failure(call, ls_fail(LS_ERR_ARGUMENT, "%s", cause));
    return false;
}

void ls_draft_note(ls_draft_call *call, const void *setting, size_t size) {
    if (ls_draft_is_sound(call))
        call->draft->hash = XXH3_64bits_withSeed(setting, size, call->draft->hash);
}

ls_draft_tensor ls_draft_operand(ls_draft_call *call, ls_tensor tensor, unsigned kinds, const char *what) {
    ls_draft_tensor found = {0};
    if (ls_draft_is_sound(call) && ls_draft_find(&found, call->draft, tensor, kinds, what) != LS_OK)
        keep_failure(call, LS_ERR_ARGUMENT);
    ls_draft_note(call, &(uint64_t){ls_tensor_index(tensor)}, sizeof(uint64_t));
    call->result.learns |= found.learns;
    return found;
}

void ls_draft_size(ls_draft_call *call, size_t size, const char *what) {
    ls_draft_require(call, size >= 1 && size <= LS_MAX_DRAFT_WIDTH, "%s is %zu; it must be from 1 to %d",
                     what, size, LS_MAX_DRAFT_WIDTH);
    ls_draft_note(call, &(uint64_t){size}, sizeof(uint64_t));
}

void ls_draft_number(ls_draft_call *call, float number, float low, float high, const char *what) {
    ls_draft_require(call, number >= low && number <= high, "%s is %g; it must be from %g to %g", what,
                     (double)number, (double)low, (double)high);
    ls_draft_note(call, &number, sizeof number);
}

size_t ls_draft_choice(ls_draft_call *call, const char *choice, const char *const *names, size_t count,
                       const char *what) {
    char known[128] = "";
    for (size_t i = 0, used = 0; i < count; i++) {
        if (!names[i])
            continue;
        if (choice && strcmp(choice, names[i]) == 0) {
            ls_draft_note(call, choice, strlen(choice));
            return i;
        }
        used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", names[i]);
    }
    ls_draft_require(call, false, "there is no %s \"%.80s\"; there are: %s", what, choice ? choice : "",
                     known);
    return 0;
}

ls_tensor ls_draft_end(ls_draft_call *call, ls_value value) {
    ls_draft *draft = call->draft;
    ls_status status = draft->graph.status;
    if (status == LS_OK)
        status = LS_RESERVE(draft->tensors, draft->tensor_capacity, draft->tensor_count + 2);
    if (status != LS_OK) {
        keep_failure(call, status);
        return 0;
    }
    ls_type type = draft->graph.nodes[value].type;
    ls_draft_tensor made = call->result;
    made.handle = handle_for(draft, draft->tensor_count + 1);
    made.value = value;
    made.height = type.height;
    made.width = type.width;
    if (!made.kind)
        made.kind = type.rows == LS_ROWS_TOKEN ? LS_TENSOR_TOKEN_ROWS : LS_TENSOR_SAMPLE_ROWS;
    draft->tensors[++draft->tensor_count] = made;
    return made.handle;
}
