/* Many matrix products, whose operands are read where they lie. batched.py makes the tables. */
#pragma once

#include "product.h"

/* Where the matrices of one product begin. */
typedef struct {
    int32_t a, b, c;
} Matrices;

/* A share of one product. */
typedef struct {
    int32_t first_row, end_row, first_panel, end_panel;
} Patch;

/* A task does one share of some products. The sums are taken in `passes`. Each panel of b is gathered in the scratch:
 * `b_step` is the distance between its rows, or with `transposes` between its columns. */
typedef struct {
    const float *a, *b;
    const Matrices *products;
    const Row *rows;
    const Panel *panels;
    const Patch *shares;
    float *c;
    int64_t count, products_per_task, share_count, depth, passes, a_step, b_step, transposes;
} BatchedProduct;

KERNEL(batched_product) {
    const BatchedProduct *job = arguments;
    const Patch share = job->shares[task % job->share_count];
    const int64_t first = task / job->share_count * job->products_per_task;
    Run run = {0};
    Strip strip = {.b = scratch, .first_run = &run, .end_run = &run + 1, .a_step = job->a_step};
    strip.first_row = job->rows + share.first_row, strip.end_row = job->rows + share.end_row;
    for (int64_t index = first; index < least(first + job->products_per_task, job->count); index++) {
        const Matrices at = job->products[index];
        for (const Panel *panel = job->panels + share.first_panel; panel < job->panels + share.end_panel; panel++)
            for (int64_t pass = 0; pass < job->passes; pass++) {
                const int64_t start = job->depth * pass / job->passes, end = job->depth * (pass + 1) / job->passes;
                const Piece piece = {0, 0, (int32_t)(end - start), (panel->vectors - 1) * LANES + panel->lanes,
                                     panel->b_step};
                const float *b = job->b + at.b + panel->b;
                if (job->transposes) pack_transposed(b + start, scratch, piece, job->b_step);
                else pack_rows(b + start * job->b_step, scratch, piece, job->b_step);
                strip.a = job->a + at.a + start * job->a_step, strip.c = job->c + at.c + panel->c;
                strip.b_step = panel->b_step, strip.lanes = panel->lanes, strip.adds = pass > 0;
                run.length = piece.rows;
                multiply_strip(&strip, ONE_NUMBER, panel->vectors);
            }
    }
    return 0;
}
