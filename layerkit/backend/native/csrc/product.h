/* Sums of products, which is all that Dense and every convolution and gradient of one are:
 *
 *     c[row.c + column] = the sum over runs, and steps k in each, of a[row.a + run.a + k * a_step] * b[run.b +
 * k][column]
 *
 * The offsets come from tables that products.py makes. So there is no im2col buffer and no padded copy, and nothing
 * here knows of windows, strides or groups. */
#pragma once

#include "simd.h"

/* What meets a vector of b. */
enum {
    ONE_NUMBER,    /* one number of a, in every lane: an ordinary matrix product */
    SAME_COLUMNS,  /* the same columns of a: depthwise convolution */
    SHARED_VECTOR, /* one vector of a, for all the vectors of a panel: row-wise convolution */
};

typedef struct {
    int32_t a, c;
} Row;

typedef struct {
    int32_t a, b, length;
} Run;

/* Rows that share their runs. They may add to what an earlier segment wrote, and may be the last to write. */
typedef struct {
    int32_t first_row, end_row, first_run, end_run, adds, finishes;
} Segment;

/* As many columns as a tile is wide. `lanes` of the last vector count, or with SHARED_VECTOR of each. */
typedef struct {
    int32_t a, b, b_step, c, vectors, lanes;
} Panel;

typedef struct {
    int32_t first_segment, end_segment, first_panel, end_panel;
} Part;

/* The tables describe one block of samples. A task does one part for a chain of blocks, which it adds up. */
typedef struct {
    const float *a, *b, *shift;
    const Row *rows;
    const Run *runs;
    const Segment *segments;
    const Panel *panels;
    const Part *parts;
    float *c;
    int64_t kind, part_count, blocks, chain_length, a_block, b_block, c_chain, a_step, b_vector, c_vector, relu;
} Product;

/* One segment of one panel. */
typedef struct {
    const float *a, *b, *shift;
    float *c;
    const Row *first_row, *end_row;
    const Run *first_run, *end_run;
    int64_t a_step, b_step, b_vector, c_vector;
    int lanes;
    bool adds, relu;
} Strip;

typedef struct {
    int kind, vectors;
    bool is_ragged;
} TileShape;

enum { MAX_TILE_ROWS = 8, MAX_TILE_VECTORS = REGISTERS == 32 ? 4 : 3 };

/* Three quarters of the registers hold sums. */
INLINE int tile_rows(int vectors) { return (int)least(MAX_TILE_ROWS, REGISTERS * 3 / 4 / vectors); }

INLINE bool is_partial(TileShape shape, int vector) {
    return shape.is_ragged && (shape.kind == SHARED_VECTOR || vector == shape.vectors - 1);
}

INLINE Floats load_column(const float *from, const Strip *strip, TileShape shape, int vector) {
    return is_partial(shape, vector) ? load_first(from, strip->lanes) : load(from);
}

/* The inner loop. It computes `height` rows, repeating the last if there are only `count`, with every sum in a
 * register. */
INLINE void tile(const Strip *strip, const Row *rows, int count, int height, TileShape shape) {
    const int64_t b_vector = shape.kind == SHARED_VECTOR ? strip->b_vector : LANES;
    const int64_t c_vector = shape.kind == SHARED_VECTOR ? strip->c_vector : LANES;
    const float *a[MAX_TILE_ROWS];
    Floats sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];
    EACH (m, height) {
        a[m] = strip->a + rows[m < count ? m : count - 1].a;
        EACH (n, shape.vectors) sums[m][n] = splat(0);
    }
    for (const Run *run = strip->first_run; run < strip->end_run; run++) {
        const float *b = strip->b + run->b * strip->b_step;
        int64_t at = run->a, left = run->length;
        do {
            Floats columns[MAX_TILE_VECTORS];
            EACH (n, shape.vectors) columns[n] = load_column(b + n * b_vector, strip, shape, n);
            EACH (m, height)
                EACH (n, shape.vectors) {
                    const float *from = a[m] + at + (shape.kind == SAME_COLUMNS ? n * LANES : 0);
                    sums[m][n] +=
                        (shape.kind == ONE_NUMBER ? splat(*from) : load_column(from, strip, shape, n)) * columns[n];
                }
            at += strip->a_step, b += strip->b_step;
        } while (--left);
    }
    float *c[MAX_TILE_ROWS];
    EACH (m, height) c[m] = strip->c + rows[m < count ? m : count - 1].c;
    if (strip->adds)
        EACH (m, height)
            EACH (n, shape.vectors) sums[m][n] += load_column(c[m] + n * c_vector, strip, shape, n);
    if (strip->shift)
        EACH (n, shape.vectors) {
            Floats shift = load_column(strip->shift + n * c_vector, strip, shape, n);
            EACH (m, height) sums[m][n] += shift;
        }
    if (strip->relu)
        EACH (m, height)
            EACH (n, shape.vectors) sums[m][n] = rectify(sums[m][n]);
    EACH (m, height)
        EACH (n, shape.vectors) {
            if (is_partial(shape, n))
                store_first(c[m] + n * c_vector, sums[m][n], strip->lanes);
            else
                store(c[m] + n * c_vector, sums[m][n]);
        }
}

INLINE void tiles(const Strip *restrict strip, TileShape shape) {
    const int height = tile_rows(shape.vectors), half = height / 2;
    for (const Row *rows = strip->first_row; rows < strip->end_row;) {
        int64_t left = strip->end_row - rows;
        int count = (int)least(left, height);
        if (left == 1)
            tile(strip, rows, 1, 1, shape);
        else if (left <= half)
            tile(strip, rows, count, half, shape);
        else
            tile(strip, rows, count, height, shape);
        rows += count;
    }
}

/* The compiler makes a copy of the loops for each shape. */
#define TILES(kind, vectors, is_ragged)                                                                                \
    static void tiles_##kind##_##vectors##_##is_ragged(const Strip *restrict strip) {                                  \
        if (vectors <= MAX_TILE_VECTORS) tiles(strip, (TileShape){kind, vectors, is_ragged});                          \
    }
#define NAME_OF_TILES(kind, vectors, is_ragged) tiles_##kind##_##vectors##_##is_ragged,
#define WIDTHS(X, kind, is_ragged)                                                                                     \
    X(kind, 1, is_ragged) X(kind, 2, is_ragged) X(kind, 3, is_ragged) X(kind, 4, is_ragged)
#define SHAPES(X, kind) WIDTHS(X, kind, 0) WIDTHS(X, kind, 1)
#define ALL_SHAPES(X) SHAPES(X, ONE_NUMBER) SHAPES(X, SAME_COLUMNS) SHAPES(X, SHARED_VECTOR)
ALL_SHAPES(TILES)

static void multiply_strip(const Strip *strip, int64_t kind, int vectors) {
    static void (*const by_shape[])(const Strip *) = {ALL_SHAPES(NAME_OF_TILES)};
    by_shape[kind * 8 + (strip->lanes < LANES) * 4 + vectors - 1](strip);
}

KERNEL(product) {
    const Product *job = arguments;
    const Part *part = &job->parts[task % job->part_count];
    const int64_t chain = task / job->part_count, first = chain * job->chain_length;
    Strip strip = {.a_step = job->a_step, .b_vector = job->b_vector, .c_vector = job->c_vector};
    for (int64_t block = first; block < least(first + job->chain_length, job->blocks); block++) {
        for (const Panel *panel = job->panels + part->first_panel; panel < job->panels + part->end_panel; panel++) {
            strip.a = job->a + block * job->a_block + panel->a;
            strip.b = job->b + block * job->b_block + panel->b, strip.b_step = panel->b_step;
            strip.c = job->c + chain * job->c_chain + panel->c, strip.lanes = panel->lanes;
            for (int index = part->first_segment; index < part->end_segment; index++) {
                const Segment *segment = &job->segments[index];
                strip.first_row = job->rows + segment->first_row, strip.end_row = job->rows + segment->end_row;
                strip.first_run = job->runs + segment->first_run, strip.end_run = job->runs + segment->end_run;
                strip.adds = segment->adds || block > first;
                strip.shift = segment->finishes && job->shift ? job->shift + panel->c : NULL;
                strip.relu = segment->finishes && job->relu;
                multiply_strip(&strip, job->kind, panel->vectors);
            }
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
        if (job->transposes) {
            pack_transposed(from, to, piece, job->source_step);
            continue;
        }
        for (int64_t row = 0; row < piece.rows; row++, from += job->source_step, to += piece.to_step)
            for (int64_t column = 0; column < piece.columns; column += LANES)
                store(to + column, load_some(from + column, piece.columns - column));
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
