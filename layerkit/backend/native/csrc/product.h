/* Sums of products, which is all that Dense and every convolution and gradient of one are:
 *
 *     c[row.c + column] = the sum over runs, and steps k in each,
 *                         of a[row.a + run.a + k * a_step] * b[run.b + k][column]
 *
 * The offsets come from tables that products.py makes. So there is no im2col buffer and no padded copy, and nothing
 * here knows of windows, strides or groups. */
#pragma once

#include "tile.h"

/* Rows that share their runs. They may add to or resume what an earlier segment wrote, and may be the last to write. */
typedef struct {
    int32_t first_row, end_row, first_run, end_run, adds, resumes, finishes;
} Segment;

/* As many columns as a tile is wide. `lanes` of the last vector count, or with SHARED_VECTOR of each. */
typedef struct {
    int32_t a, b, b_step, c, vectors, lanes;
} Panel;

/* While it computes `rows` rows, counted once for each panel, it fetches a stretch of each of a, b and c. */
typedef struct {
    int32_t first_segment, end_segment, first_panel, end_panel, rows;
    int32_t ahead[STREAMS][2]; /* the start and the length */
} Part;

/* The tables describe one block of samples. A task does one part for a chain of blocks, which it adds up.
 * With `copies_b`, what a segment reads of b is first gathered in the scratch. With `by_segments`, a segment goes
 * through all the panels before the next begins; otherwise a panel goes through all the segments. */
typedef struct {
    const float *a, *b, *shift;
    const Row *rows;
    const Run *runs;
    const Segment *segments;
    const Panel *panels;
    const Part *parts;
    float *c;
    int64_t kind, part_count, blocks, chain_length, a_block, b_block, c_chain, a_step, b_vector, c_vector, group;
    int64_t relu, copies_b, by_segments;
} Product;

/* Rows far apart share a few sets of the cache, and push each other out long before it is full. */
static Strip with_b_copied(Strip strip, int64_t kind, int vectors, float *scratch) {
    const int64_t step = vectors * LANES, b_vector = kind == SHARED_VECTOR ? strip.b_vector : LANES;
    const TileShape shape = {(int)kind, vectors, strip.lanes < LANES};
    int32_t depth = 0;
    for (const Run *run = strip.first_run; run < strip.end_run; run++)
        for (int64_t row = run->b; row < run->b + run->length; row++, depth++)
            for (int n = 0; n < vectors; n++) {
                const float *from = strip.b + row * strip.b_step + n * b_vector;
                store(scratch + depth * step + n * LANES, load_column(from, &strip, shape, n));
                if (kind == SHARED_VECTOR) fetch_for_next_panel(from);
            }
    Run *runs = (Run *)(scratch + depth * step), *end = runs;
    for (depth = 0; strip.first_run < strip.end_run; depth += end++->length, strip.first_run++)
        *end = (Run){strip.first_run->a, depth, strip.first_run->length};
    strip.b = scratch, strip.b_step = step, strip.b_vector = LANES, strip.first_run = runs, strip.end_run = end;
    return strip;
}

KERNEL(product) {
    const Product *job = arguments;
    const int64_t chain = task / job->part_count, first = chain * job->chain_length;
    const Part *part = &job->parts[task % job->part_count];
    const int panels = part->end_panel - part->first_panel, segments = part->end_segment - part->first_segment;
    Stream streams[STREAMS];
    Strip strip = {
        .a_step = job->a_step, .b_vector = job->b_vector, .c_vector = job->c_vector, .group = (int)job->group};
    for (int64_t block = first; block < least(first + job->chain_length, job->blocks); block++) {
        const float *a = job->a + block * job->a_block, *b = job->b + block * job->b_block;
        float *c = job->c + chain * job->c_chain;
        const float *operands[STREAMS] = {a, b, c};
        EACH (index, STREAMS) {
            const int32_t start = part->ahead[index][0], length = part->ahead[index][1];
            streams[index] = (Stream){length ? operands[index] + start : NULL, (double)length / part->rows, 0};
            if (length) strip.streams = streams;
        }
        for (int outer = 0; outer < (job->by_segments ? segments : panels); outer++)
            for (int inner = 0; inner < (job->by_segments ? panels : segments); inner++) {
                const Panel *panel = &job->panels[part->first_panel + (job->by_segments ? inner : outer)];
                const Segment *segment = &job->segments[part->first_segment + (job->by_segments ? outer : inner)];
                strip.a = a + panel->a, strip.b = b + panel->b, strip.b_step = panel->b_step;
                strip.c = c + panel->c, strip.lanes = panel->lanes;
                strip.first_row = job->rows + segment->first_row, strip.end_row = job->rows + segment->end_row;
                strip.first_run = job->runs + segment->first_run, strip.end_run = job->runs + segment->end_run;
                strip.adds = segment->adds || block > first, strip.resumes = segment->resumes;
                strip.shift = segment->finishes && job->shift ? job->shift + panel->c : NULL;
                strip.relu = segment->finishes && job->relu;
                const Strip ready = job->copies_b ? with_b_copied(strip, job->kind, panel->vectors, scratch) : strip;
                multiply_strip(&ready, job->kind, panel->vectors);
            }
    }
    return 0;
}

/* Copies pieces of a kernel into panels whose rows follow one another. */
typedef struct {
    int32_t from, to, rows, columns, to_step;
} Piece;

typedef struct {
    const float *source;
    const Piece *pieces;
    float *packed;
    int64_t piece_count, pieces_per_task, source_step, transposes;
} Pack;

static void pack_rows(const float *from, float *to, Piece piece, int64_t from_step) {
    for (int64_t row = 0; row < piece.rows; row++, from += from_step, to += piece.to_step)
        for (int64_t column = 0; column < piece.columns; column += LANES)
            store(to + column, load_some(from + column, piece.columns - column));
}

static void pack_transposed(const float *from, float *to, Piece piece, int64_t from_step) {
    for (int64_t column = 0; column < piece.columns; column += LANES) {
        for (int64_t row = 0; row < piece.rows; row += LANES) {
            Floats square[LANES];
            EACH (lane, LANES) {
                bool exists = column + lane < piece.columns;
                square[lane] =
                    exists ? load_some(from + (column + lane) * from_step + row, piece.rows - row) : splat(0);
            }
            transpose(square);
            EACH (lane, LANES)
                if (row + lane < piece.rows)
                    store_some(to + (row + lane) * piece.to_step + column, square[lane], piece.to_step - column);
        }
    }
}

KERNEL(pack) {
    const Pack *job = arguments;
    for (int64_t index = task * job->pieces_per_task;
         index < least((task + 1) * job->pieces_per_task, job->piece_count); index++) {
        Piece piece = job->pieces[index];
        const float *from = job->source + piece.from;
        float *to = job->packed + piece.to;
        if (job->transposes) pack_transposed(from, to, piece, job->source_step);
        else pack_rows(from, to, piece, job->source_step);
    }
    return 0;
}

/* Adds up `count` arrays of partial sums, always in the same order, for each of several results. */
typedef struct {
    const float *partials;
    float *totals;
    int64_t count, size, floats_per_task, tasks_per_result;
    double factor;
} AddPartials;

KERNEL(add_partials) {
    const AddPartials *job = arguments;
    const int64_t result = task / job->tasks_per_result, start = task % job->tasks_per_result * job->floats_per_task;
    const int64_t size = job->size, end = least(start + job->floats_per_task, size);
    const float *partials = job->partials + result * job->count * size;
    for (int64_t at = start; at < end; at += LANES) {
        Floats total = splat(0);
        for (int64_t first = 0; first < job->count; first += 32) { /* in two levels, which keeps long sums accurate */
            Floats subtotal = splat(0);
            for (int64_t index = first; index < least(first + 32, job->count); index++)
                subtotal += load_some(partials + index * size + at, end - at);
            total += subtotal;
        }
        store_some(job->totals + result * size + at, total * (float)job->factor, end - at);
    }
    return 0;
}
