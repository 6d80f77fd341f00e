/* outer_sum() where the registers hold a tile of several panels. sums.h includes this, for its helpers. */
#ifndef LS_KERNELS_SIMD_BROAD_SUMS_H
#define LS_KERNELS_SIMD_BROAD_SUMS_H

enum {
    BROAD_TILE_SIZE = LS_TILE_PANELS * TILE_SIZE
};

/* One group's product, with each panel's tile after the one before. `panels` is a constant. */
LS_INLINE void broad_group(float *values, size_t panels, const float *a, const float *b, size_t panel_size,
                           size_t length, lookahead *ahead) {
    for (size_t done = 0; done == 0 || done < length; done += LS_BLOCK) {
        ls_vf tile[LS_TILE_ROWS * LS_TILE_PANELS];
        tile_operands x = {a + done * LS_TILE_ROWS,
                           b + done * LS_LANES,
                           1,
                           LS_TILE_ROWS,
                           panel_size,
                           LS_MIN(length - done, (size_t)LS_BLOCK)};
        broad_chain(tile, LS_TILE_ROWS, panels, x, ahead);
        if (done > 0) {
            LS_UNROLL
            for (size_t i = 0; i < LS_TILE_ROWS * panels; i++)
                tile[i] = ls_vf_add(ls_vf_load(values + i * LS_LANES), tile[i]);
        }
        LS_UNROLL
        for (size_t i = 0; i < LS_TILE_ROWS * panels; i++)
            ls_vf_store(values + i * LS_LANES, tile[i]);
    }
}

static __attribute__((noinline)) void any_broad_group(float *values, size_t panels, const float *a,
                                                      const float *b, size_t panel_size, size_t length,
                                                      lookahead *ahead) {
    if (panels == 4)
        broad_group(values, 4, a, b, panel_size, length, ahead);
    else if (panels == 3)
        broad_group(values, 3, a, b, panel_size, length, ahead);
    else
        broad_group(values, 2, a, b, panel_size, length, ahead);
}

/* Adds every group of the span to a tile's integers. Converting uses the same two ports as the chains, so
 * there is nothing to gain by mixing them. */
LS_INLINE ls_peak add_broad_groups(const ls_outer_sum *p, int64_t *units, size_t panels, const float *a,
                                   const float *b, ls_peak peak, lookahead *ahead) {
    _Alignas(64) float values[BROAD_TILE_SIZE];
    size_t panel_size = (size_t)(p->bounds[p->groups] - p->bounds[0]) * LS_LANES;
    for (size_t group = 0; group < p->groups; group++) {
        size_t token = (size_t)(p->bounds[group] - p->bounds[0]);
        any_broad_group(values, panels, a + token * LS_TILE_ROWS, b + token * LS_LANES, panel_size,
                        (size_t)(p->bounds[group + 1] - p->bounds[group]), ahead);
        for (size_t at = 0; at < panels * TILE_SIZE; at += LS_LANES) {
            ls_vl_store(units + at,
                        ls_vl_add(ls_vl_load(units + at), ls_vl_biased_units(values + at, p->grid)));
            peak = ls_peak_update(peak, ls_vf_load(values + at));
        }
    }
    return peak;
}

/* For two panels or more, once a's strips are packed. */
static uint32_t broad_outer_sum(const ls_outer_sum *sum, size_t tokens, size_t strip_size) {
    const ls_outer_sum p = *sum;               /* a copy that no store can alias */
    _Alignas(64) int64_t own[BROAD_TILE_SIZE]; /* a lone span's sums need not be carried */
    lookahead ahead = {.step = broad_lookahead_step(ls_ceil_div(p.m, LS_TILE_ROWS))};
    ls_peak peak = ls_peak_zero();
    int64_t *carried = p.carried;
    for (size_t column = 0, panels; column < p.n; column += panels * LS_LANES) {
        const float *a = p.a_packed, *b = p.b + column * tokens;
        panels = panels_from(column, p.n);
        ahead.address = (uintptr_t)(b + panels * LS_LANES * tokens);
        for (size_t row = 0; row < p.m; row += LS_TILE_ROWS, a += strip_size, carried += panels * TILE_SIZE) {
            int64_t *units = p.first_span && p.last_span ? own : carried;
            for (size_t at = 0; p.first_span && at < panels * TILE_SIZE; at += LS_LANES)
                ls_vl_store(units + at, negative_bias(p.all_groups, p.grid));
            for (size_t j = 0; p.last_span && j < panels; j++)
                prefetch_result(&p, (corner){row, column + j * LS_LANES});
            peak = add_broad_groups(&p, units, panels, a, b, peak, &ahead);
            for (size_t j = 0; p.last_span && j < panels; j++)
                write_result(sum, (corner){row, column + j * LS_LANES}, units + j * TILE_SIZE);
        }
    }
    return ls_peak_bits(peak);
}

#endif
