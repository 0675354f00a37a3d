/* The one inner loop of every product: a tile of rows by vectors, with each sum in a register. See product.h. */
#pragma once

#include "simd.h"

/* What meets a vector of b. */
enum {
    ONE_NUMBER,    /* one number of a, in every lane: an ordinary matrix product */
    SAME_COLUMNS,  /* the same columns of a: depthwise convolution */
    SHARED_VECTOR, /* one vector of a, for all the vectors of a panel: row-wise convolution */
    ONE_PER_GROUP, /* one number from each group of the same columns: convolution in groups narrower than a vector */
    ALONG_DEPTH,   /* one vector of a, and the lanes are added up at the end: a product with very few columns */
};

typedef struct {
    int32_t a, c;
} Row;

typedef struct {
    int32_t a, b, length;
} Run;

/* Memory that will be wanted soon. Tiles jump about too much for the CPU to foresee that, and would wait for memory and
 * multiply by turns. So `rate` floats of it are fetched for each row that is computed. */
typedef struct {
    const float *start;
    double rate, done;
} Stream;

enum { STREAMS = 3, CACHE_LINE_FLOATS = 16 };

INLINE void fetch_ahead(Stream *stream, int rows) {
    if (!stream->start) return;
    const int64_t first = (int64_t)stream->done, end = (int64_t)(stream->done += stream->rate * rows);
    for (int64_t at = first; at < end; at += CACHE_LINE_FLOATS) __builtin_prefetch(stream->start + at, 0, 2);
}

/* Some rows of one panel. `group`, a power of two, is for ONE_PER_GROUP: an offset's low bits then choose the number.
 * With `adds` the finished sums are added to c. With `resumes` they start from it, as if they had never stopped. */
typedef struct {
    const float *a, *b, *shift;
    float *c;
    const Row *first_row, *end_row;
    const Run *first_run, *end_run;
    int64_t a_step, b_step, b_vector, c_vector;
    int lanes, group;
    bool adds, resumes, relu;
    Stream *streams;
} Strip;

typedef struct {
    int kind, vectors;
    bool is_ragged;
} TileShape;

enum { MAX_TILE_ROWS = 8, MAX_TILE_VECTORS = REGISTERS == 32 ? 4 : 3 };

/* Three quarters of the registers hold sums, or half where the others have more to do. */
INLINE int tile_rows(TileShape shape) {
#ifdef __aarch64__ /* NEON multiplies nothing straight from memory, and has no masked load */
    const bool is_masked = shape.is_ragged && shape.kind != ALONG_DEPTH;
    const bool loads_rows = shape.kind == SAME_COLUMNS || shape.kind == SHARED_VECTOR;
    if (shape.kind == ONE_PER_GROUP || (is_masked && loads_rows)) return (int)least(4, 9 / shape.vectors);
    if (shape.vectors > 2 && (is_masked || shape.kind != ONE_NUMBER)) return 18 / shape.vectors;
#endif
    return (int)least(MAX_TILE_ROWS, (shape.kind == ONE_PER_GROUP ? REGISTERS / 2 : REGISTERS * 3 / 4) / shape.vectors);
}

INLINE bool is_partial(TileShape shape, int vector) {
    if (shape.kind == ALONG_DEPTH) return false;
    return shape.is_ragged && (shape.kind == SHARED_VECTOR || vector == shape.vectors - 1);
}

INLINE Floats load_column(const float *from, const Strip *strip, TileShape shape, int vector) {
    return is_partial(shape, vector) ? load_first(from, strip->lanes) : load(from);
}

INLINE Floats from_a(const float *row, int32_t row_offset, int64_t at, const Strip *strip, TileShape shape,
                     int vector) {
    if (shape.kind == ONE_NUMBER) return splat(row[at]);
    if (shape.kind == SHARED_VECTOR || shape.kind == ALONG_DEPTH) return load_column(row + at, strip, shape, vector);
    if (shape.kind == SAME_COLUMNS) return load_column(row + at + vector * LANES, strip, shape, vector);
    const int32_t member = (row_offset + (int32_t)at) & (strip->group - 1);
    return permute(load_column(row + at - member + vector * LANES, strip, shape, vector),
                   (lane_numbers() & -strip->group) + member);
}

/* A row-wise panel takes one vector from each of many long rows, which the CPU does not foresee. */
INLINE void fetch_for_next_panel(const float *vector) { __builtin_prefetch(vector + 2 * CACHE_LINE_FLOATS, 0, 2); }

#define EACH_SUM(m, n)                                                                                                 \
    EACH (m, height)                                                                                                   \
        EACH (n, shape.vectors)

typedef Floats Sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];

/* The sums of the lanes of up to four vectors, in the first lanes of one. */
INLINE Floats lane_sums(const Floats *vectors, int count) {
    Floats four[4];
    EACH (n, 4) four[n] = n < count ? vectors[n] : splat(0);
    EACH (n, 2) four[n] = zip_low(four[n], four[n + 2]) + zip_high(four[n], four[n + 2]);
    Floats sums = zip_low(four[0], four[1]) + zip_high(four[0], four[1]);
    EACH (round, __builtin_ctz(LANES / 4)) sums += permute(sums, lane_numbers() ^ (4 << round));
    return sums;
}

INLINE void finish_tile(const Strip *strip, const Row *rows, int count, int height, TileShape shape, Sums sums) {
    const int64_t c_vector = shape.kind == SHARED_VECTOR ? strip->c_vector : LANES;
    float *c[MAX_TILE_ROWS];
    EACH (m, height) c[m] = strip->c + rows[m < count ? m : count - 1].c;
    if (strip->adds) {
        EACH_SUM (m, n) sums[m][n] += load_column(c[m] + n * c_vector, strip, shape, n);
    }
    if (strip->shift) {
        EACH_SUM (m, n) sums[m][n] += load_column(strip->shift + n * c_vector, strip, shape, n);
    }
    if (strip->relu) {
        EACH_SUM (m, n) sums[m][n] = rectify(sums[m][n]);
    }
    if (shape.kind == SHARED_VECTOR) {
        EACH_SUM (m, n) fetch_for_next_panel(c[m] + n * c_vector);
    }
    EACH_SUM (m, n) store_some(c[m] + n * c_vector, sums[m][n], is_partial(shape, n) ? strip->lanes % LANES : LANES);
}

/* Computes `height` rows, repeating the last if there are only `count`. */
INLINE void tile(const Strip *strip, const Row *rows, int count, int height, TileShape shape) {
    const int64_t b_vector = shape.kind == SHARED_VECTOR ? strip->b_vector : LANES;
    const float *a[MAX_TILE_ROWS];
    Row own[MAX_TILE_ROWS];
    Sums sums;
    EACH (m, height) own[m] = rows[m < count ? m : count - 1], a[m] = strip->a + own[m].a;
    if (shape.kind == ONE_NUMBER && strip->resumes) {
        EACH_SUM (m, n) sums[m][n] = load_column(strip->c + own[m].c + n * LANES, strip, shape, n);
    } else {
        EACH_SUM (m, n) sums[m][n] = splat(0);
    }
    for (const Run *run = strip->first_run; run < strip->end_run; run++) {
        const float *b = strip->b + run->b * strip->b_step;
        int64_t at = run->a, left = run->length;
        do {
            Floats columns[MAX_TILE_VECTORS];
            EACH (n, shape.vectors) columns[n] = load_column(b + n * b_vector, strip, shape, n);
            EACH_SUM (m, n) sums[m][n] += from_a(a[m], own[m].a, at, strip, shape, n) * columns[n];
            if (shape.kind == SHARED_VECTOR)
                fetch_for_next_panel(a[height - 1] + at), fetch_for_next_panel(a[height > 1 ? height - 2 : 0] + at);
            at += strip->a_step, b += strip->b_step;
        } while (--left);
    }
    if (shape.kind == ALONG_DEPTH) {
        EACH (m, height) sums[m][0] = lane_sums(sums[m], shape.vectors);
        finish_tile(strip, rows, count, height, (TileShape){ONE_NUMBER, 1, true}, sums);
    } else {
        finish_tile(strip, rows, count, height, shape, sums);
    }
}

INLINE void tiles(const Strip *restrict strip, TileShape shape) {
    const int height = tile_rows(shape), half = height / 2;
    for (const Row *rows = strip->first_row; rows < strip->end_row;) {
        const int count = (int)least(strip->end_row - rows, height);
        if (strip->streams) {
            EACH (index, STREAMS) fetch_ahead(&strip->streams[index], count);
        }
        if (count == 1) tile(strip, rows, 1, 1, shape);
        else if (count <= half) tile(strip, rows, count, half, shape);
        else tile(strip, rows, count, height, shape);
        rows += count;
    }
}

/* The compiler makes a copy of the loops for each shape. */
#define TILES(kind, vectors, is_ragged)                                                                                \
    static void tiles_##kind##_##vectors##_##is_ragged(const Strip *restrict strip) {                                  \
        if (vectors <= MAX_TILE_VECTORS && (is_ragged || kind != ALONG_DEPTH))                                         \
            tiles(strip, (TileShape){kind, vectors, is_ragged});                                                       \
    }
#define NAME_OF_TILES(kind, vectors, is_ragged) tiles_##kind##_##vectors##_##is_ragged,
#define WIDTHS(X, kind, is_ragged)                                                                                     \
    X(kind, 1, is_ragged) X(kind, 2, is_ragged) X(kind, 3, is_ragged) X(kind, 4, is_ragged)
#define SHAPES(X, kind) WIDTHS(X, kind, 0) WIDTHS(X, kind, 1)
#define ALL_SHAPES(X)                                                                                                  \
    SHAPES(X, ONE_NUMBER)                                                                                              \
    SHAPES(X, SAME_COLUMNS) SHAPES(X, SHARED_VECTOR) SHAPES(X, ONE_PER_GROUP) SHAPES(X, ALONG_DEPTH)
ALL_SHAPES(TILES)

static void multiply_strip(const Strip *strip, int64_t kind, int vectors) {
    static void (*const by_shape[])(const Strip *) = {ALL_SHAPES(NAME_OF_TILES)};
    by_shape[kind * 8 + (strip->lanes < LANES) * 4 + vectors - 1](strip);
}
