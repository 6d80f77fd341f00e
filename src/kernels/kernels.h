/* Arithmetic on raw buffers. Every instruction set's table gives the same bits. */
#ifndef LS_KERNELS_KERNELS_H
#define LS_KERNELS_KERNELS_H

#include "core/random.h"
#include "core/status.h"
#include "kernels/exact.h"
#include "kernels/update.h"

enum {
    LS_LANES = 16,    /* of a row reduction, and the columns of a packed panel */
    LS_BLOCK = 256,   /* terms in one chain of a product */
    LS_TILE_ROWS = 6, /* of the outputs that a product keeps in registers */
};

typedef enum ls_activation {
    LS_GELU,
    LS_GELU_TANH,
    LS_RELU,
    LS_TANH,
    LS_SIGMOID,
    LS_SILU,
    LS_ACTIVATION_COUNT
} ls_activation;

/* Steps that a product takes, in this order, while its outputs are still in registers. The pointers start at
 * the block's corner. */
typedef struct ls_product_finish {
    const float *addend;        /* [m, n], or NULL */
    const float *scale, *shift; /* [n], for one fused multiply-add; or both NULL */
    bool rectify;
    float *out; /* takes the result instead of c, and may be c or the addend */
    size_t addend_row, out_row;
} ls_product_finish;

/* One block of a product: c[m, n] = (c +) a[m, k] b[k, n] (+ bias[n]), with k at most LS_BLOCK. */
typedef struct ls_product_block {
    size_t m, n, k;
    const float *a; /* element (i, j) is a[i * a_row + j * a_step]; one of the two is 1 */
    size_t a_row, a_step;
    const float *b; /* panels: [ceil(n / 16), k, 16] */
    float *c;
    size_t c_row;
    bool accumulate;
    const float *bias;               /* or NULL */
    const float *b_next;             /* what will be read after b, to prefetch */
    const ls_product_finish *finish; /* or NULL */
    size_t b_unread;                 /* the rows that a panel has beyond k */
} ls_product_block;

/* The exact sum, over a span of whole groups, of each group's product a^T b. The result is [m, n]. */
typedef struct ls_outer_sum {
    size_t m, n;
    const float *a; /* [tokens, m] */
    size_t a_row;
    const float *b;        /* panels: [ceil(n / 16), tokens, 16] */
    const int32_t *bounds; /* [groups + 1]: where each group starts; bounds[0] is the first row of a and b */
    size_t groups;
    size_t all_groups; /* in all spans */
    bool first_span, last_span;
    ls_grid grid;
    float *a_packed;  /* scratch: [ceil(m / 6), tokens * 6 + 16] */
    int64_t *carried; /* scratch kept from span to span: m and n rounded up to 6 and 16 */
    int64_t *sums;    /* the last span adds to this or, if it is NULL, */
    float *gradient;  /* writes this */
    size_t out_row;
} ls_outer_sum;

/* Where a dropout mask comes from. An element is dropped if its 16 random bits are below `threshold`. */
typedef struct ls_dropout_mask {
    ls_random_key key;
    uint32_t site, sample, stream;
    uint32_t threshold;
    float scale;
} ls_dropout_mask;

typedef struct ls_packing {
    bool cold;                      /* the panels will not be read soon, and bypass the cache */
    ls_float_type precision;        /* that their values are rounded to */
    const struct ls_paging *paging; /* NULL unless the matrix is scattered, as kernels/product.h describes */
} ls_packing;

/* The part of an image that a window covers: `rows` runs of `columns` pixels, each of `channels` floats. */
typedef struct ls_patch {
    size_t rows, columns, channels;
    size_t row_stride; /* in floats */
} ls_patch;

/* BatchNorm's values for each of `count` channels. */
typedef struct ls_channel_norm {
    size_t count;
    const float *mean, *inverse_deviation, *gamma;
} ls_channel_norm;

/* What follows a convolution, on a block of its result: BatchNorm, the sum with a residual, and a ReLU. */
typedef struct ls_epilogue {
    size_t pixels, stride;
    ls_channel_norm norm;
    const float *beta;
    const float *residual; /* laid out like the block; or NULL */
    bool rectify;
} ls_epilogue;

/* What an LSTM keeps of a step: these vectors, side by side. The gates come first, in PyTorch's order. */
enum {
    LS_LSTM_INPUT,
    LS_LSTM_FORGET,
    LS_LSTM_CANDIDATE,
    LS_LSTM_OUTPUT,
    LS_LSTM_GATES,
    LS_LSTM_CELL = LS_LSTM_GATES,
    LS_LSTM_HIDDEN,
    LS_LSTM_VECTORS
};

/* Unless it says otherwise, a kernel works on rows of n floats, and its output may be one of its inputs. */
typedef struct ls_kernels {
    const char *name;

    void (*product_block)(const ls_product_block *block);
    /* Returns the bits of the largest contribution's magnitude. */
    uint32_t (*outer_sum)(const ls_outer_sum *sum);
    /* b[k, n], or b[n, k], to aligned panels of 16 columns that lie `panel_size` apart, padded with zeros. */
    void (*pack)(float *panels, size_t panel_size, const float *b, size_t b_row, size_t k, size_t n,
                 ls_packing how);
    void (*pack_transposed)(float *panels, size_t panel_size, const float *b, size_t b_row, size_t k,
                            size_t n, ls_packing how);
    /* to[columns, rows] from from[rows, columns], which it must not overlap. */
    void (*transpose)(float *to, size_t to_row, const float *from, size_t from_row, size_t rows,
                      size_t columns);

    void (*fill)(float *y, float value, size_t n);
    void (*add)(float *y, const float *a, const float *b, size_t n);
    void (*add_scaled)(float *y, const float *x, float factor, size_t n); /* y += factor x, fused */
    void (*scale)(float *y, const float *x, float factor, size_t n);
    void (*scale_difference)(float *y, const float *a, const float *b, float factor, size_t n);
    void (*scale_add)(float *y, const float *a, float factor, const float *b, size_t n); /* fused */
    void (*multiply)(float *y, const float *a, const float *b, size_t n);
    void (*multiply_add)(float *y, const float *a, const float *b, const float *c, size_t n); /* fused */
    /* Turns elements i and half + i of each head, in a direction of 1 or -1.  turns: cosines, then sines */
    void (*rotate)(float *y, const float *x, const float *turns, size_t heads, size_t half, float direction);
    void (*maximum)(float *y, const float *a, const float *b, size_t n);
    void (*activate[LS_ACTIVATION_COUNT])(float *y, const float *x, size_t n);
    void (*activate_grad[LS_ACTIVATION_COUNT])(float *dx, const float *dy, const float *x, size_t n);
    /* x[0] is element `first` of the mask. */
    void (*dropout)(float *y, const float *x, size_t n, const ls_dropout_mask *mask, size_t first);

    float (*sum)(const float *x, size_t n);
    float (*dot)(const float *a, const float *b, size_t n);
    float (*squared_distance)(const float *a, const float *b, size_t n);
    /* The sum of the binary cross-entropies of sigmoid(x). */
    float (*logistic_loss)(const float *x, const float *targets, size_t n);
    /* beta may be NULL. Without gamma too it only standardises. */
    void (*layer_norm)(float *y, const float *x, const float *gamma, const float *beta, size_t n,
                       float epsilon);
    void (*layer_norm_grad)(float *dx, const float *dy, const float *x, const float *gamma, size_t n,
                            float epsilon);
    /* softmax(scale x) for each of `rows` rows that lie `stride` apart. */
    void (*softmax)(float *y, const float *x, size_t rows, size_t stride, size_t n, float scale);
    /* The same in place, on rows that are padded to whole vectors. Row r has `seen` + r elements, or n if
     * that is fewer; the rest count as minus infinity. */
    void (*softmax_scores)(float *x, size_t rows, size_t stride, size_t n, size_t seen, float scale);
    /* `kept` is the softmax p after dropout, and dy the gradient of that. */
    void (*softmax_grad)(float *dx, const float *dy, const float *p, const float *kept, size_t rows,
                         size_t stride, size_t n, float scale);
    /* The sum of exp(x - *largest). */
    float (*exp_sum)(const float *x, size_t n, float *largest);

    /* Runs of n floats, which lie `to_row` and `from_row` apart. Those of `to` may overlap when adding. */
    void (*copy_runs)(float *to, size_t to_row, const float *from, size_t from_row, size_t runs, size_t n);
    void (*add_runs)(float *to, size_t to_row, const float *from, size_t from_row, size_t runs, size_t n);

    /* Pooling, for one pixel of the result. The gradients add to the patch of dx. */
    void (*patch_maximum)(float *y, const float *x, const ls_patch *patch);
    void (*patch_maximum_grad)(float *dx, const float *dy, const float *x, const ls_patch *patch);
    void (*patch_average)(float *y, const float *x, const ls_patch *patch, float area);
    void (*patch_average_grad)(float *dx, const float *dy, const ls_patch *patch, float area);

    /* These two sum n channels over pixels that lie `stride` apart, in order from +0. The first gives the
     * sums of x, their mean, and the sums of (x - mean)^2; the second those of dy (x - mean) and of dy. */
    void (*channel_moments)(float *sums, float *squares, float *mean, const float *x, size_t pixels,
                            size_t stride, size_t n);
    void (*centred_sums)(float *along, float *plain, const float *dy, const float *x, const float *mean,
                         size_t pixels, size_t stride, size_t n);
    void (*batch_norm)(float *y, const float *x, size_t pixels, const ls_channel_norm *norm,
                       const float *beta);
    void (*finish_convolution)(float *y, const ls_epilogue *epilogue);
    /* `plain` and `along` are a group's sums of dy and of dy z, and `share` is 1 over their number of terms.
     */
    void (*batch_norm_grad)(float *dx, const float *dy, const float *x, size_t pixels,
                            const ls_channel_norm *norm, const float *plain, const float *along, float share);

    /* One step of n units. The gates are the sum of two rows. `before` is the last step's state, or NULL. */
    void (*lstm_cell)(float *state, const float *from_input, const float *from_hidden, const float *before,
                      size_t n);
    /* The hidden vector's gradient is dy plus dy_later. The cell's, `dcell`, is taken one step back. */
    void (*lstm_cell_grad)(float *dgates, float *dcell, const float *dy, const float *dy_later,
                           const float *state, const float *before, size_t n);

    /* y[j] = the sum over rows of a[row, j] b[row, j], in blocks like a product. A NULL b is all ones. */
    void (*column_sum)(float *y, const float *a, const float *b, size_t rows, size_t stride, size_t n);
    /* Adds x, rounded to the grid, and returns the bits of its largest magnitude. */
    uint32_t (*exact_add)(int64_t *sums, const float *x, size_t n, ls_grid grid);
    /* Rounds the sums to f32 and clears them. */
    void (*exact_finish)(float *y, int64_t *sums, size_t n, ls_grid grid);

    /* `type` is bf16 or f16. Only round_to may work in place. */
    void (*narrow)(uint16_t *y, const float *x, size_t n, ls_float_type type);
    void (*widen)(float *y, const uint16_t *x, size_t n, ls_float_type type);
    void (*round_to)(float *y, const float *x, size_t n, ls_float_type type);

    const struct ls_compact_kernels *compact; /* for int8 and 16-bit weights: kernels/compact.h */
    /* Nothing but fused multiply-adds, to time the core's peak. Returns how many operations it did. */
    double (*spin_fma)(size_t rounds);

    ls_update_kernels update;
} ls_kernels;

/* The tables that this CPU can run, fastest first; NULL past the last. */
const ls_kernels *ls_kernels_available(size_t index);

/* The fastest table called `name`. NULL means LOCKSTEP_ISA, or else any. */
LS_NODISCARD ls_status ls_kernels_choose(const ls_kernels **out, const char *name);

#endif
