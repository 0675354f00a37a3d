/* Winograd's convolution. A tile of the input and the kernel are both turned into their values at 6 or 6 x 6 points,
 * where convolving is one matrix product for each point, and the products are turned back into a tile of the output.
 * The matrices of those transforms, and where each tile's elements are, come from winograd.py. */
#pragma once

#include "product.h"

enum { POINTS = 6 };

/* Where the elements of some tiles are. `offsets` has a row for each of `tiles` in a sample; -1 is no element. */
typedef struct {
    const int32_t *offsets;
    int64_t tiles, sample_floats;
} Tiles;

/* A tile becomes `down * tile * transpose(across)`. Each matrix has rows of POINTS coefficients. */
typedef struct {
    const float *down, *across, *shift;
    int64_t height, width, new_height, new_width, channels;
    bool relu;
} Transform;

INLINE void transform_vector(const Transform *how, const float *from, const int32_t *sources, float *to,
                             const int32_t *targets, int64_t column, int64_t left, int height, int width) {
    Floats halfway[POINTS][POINTS];
    EACH (row, height) {
        Floats elements[POINTS];
        EACH (index, width) {
            int32_t source = sources[row * POINTS + index];
            elements[index] = source < 0 ? splat(0) : load_some(from + source + column, left);
        }
        for (int64_t result = 0; result < how->new_width; result++) {
            Floats sum = elements[0] * how->across[result * POINTS];
            EACH (index, width - 1) sum += elements[index + 1] * how->across[result * POINTS + index + 1];
            halfway[result][row] = sum;
        }
    }
    const Floats shift = how->shift ? load_some(how->shift + column, left) : splat(0);
    const Floats floor = splat(how->relu ? 0 : -INFINITY);
    for (int64_t row = 0; row < how->new_height; row++) {
        Floats weights[POINTS];
        EACH (index, height) weights[index] = splat(how->down[row * POINTS + index]);
        for (int64_t result = 0; result < how->new_width; result++) {
            Floats sum = halfway[result][0] * weights[0];
            EACH (index, height - 1) sum += halfway[result][index + 1] * weights[index + 1];
            int32_t target = targets[row * POINTS + result];
            if (target >= 0) store_some(to + target + column, larger(floor, sum + shift), left);
        }
    }
}

INLINE void transform_tile(const Transform *how, const float *from, const int32_t *sources, float *to,
                           const int32_t *targets, int height, int width) {
    int64_t column = 0;
    for (; column + LANES <= how->channels; column += LANES)
        transform_vector(how, from, sources, to, targets, column, LANES, height, width);
    if (column < how->channels)
        transform_vector(how, from, sources, to, targets, column, how->channels - column, height, width);
}

/* Transforms `count` tiles, from the source's `first_source` on, into the target's from `first_target` on. */
static void transform_tiles(Transform how, const float *from, Tiles source, int64_t first_source, float *to,
                            Tiles target, int64_t first_target, int64_t count) {
    for (int64_t index = 0; index < count; index++) {
        const int64_t in = first_source + index, out = first_target + index;
        const int32_t *sources = source.offsets + in % source.tiles * POINTS * POINTS;
        const int32_t *targets = target.offsets + out % target.tiles * POINTS * POINTS;
        const float *sample = from + in / source.tiles * source.sample_floats;
        float *new_sample = to + out / target.tiles * target.sample_floats;
        if (how.height == 1) transform_tile(&how, sample, sources, new_sample, targets, 1, POINTS);
        else if (how.height <= 4 && how.width <= 4) transform_tile(&how, sample, sources, new_sample, targets, 4, 4);
        else transform_tile(&how, sample, sources, new_sample, targets, POINTS, POINTS);
    }
}

/* `matrices` are two of POINTS x POINTS, down and then across; `shape` is the Transform's four sizes. */
INLINE Transform transform_of(const float *matrices, const int32_t *shape, int64_t channels) {
    return (Transform){matrices, matrices + POINTS * POINTS, NULL, shape[0], shape[1], shape[2], shape[3], channels,
                       false};
}

typedef struct {
    const float *from, *matrices;
    const int32_t *shape, *sources, *targets;
    float *to;
    int64_t source_tiles, source_floats, target_floats, channels, first, count, tiles_per_task;
} TransformTiles;

KERNEL(transform) {
    const TransformTiles *job = arguments;
    const int64_t start = task * job->tiles_per_task;
    Tiles source = {job->sources, job->source_tiles, job->source_floats},
          target = {job->targets, 1, job->target_floats};
    transform_tiles(transform_of(job->matrices, job->shape, job->channels), job->from, source, job->first + start,
                    job->to, target, start, least(job->tiles_per_task, job->count - start));
    return 0;
}

/* The whole convolution of a few tiles, whose transforms stay in the thread's scratch. `kernel` is transformed already.
 * Each of `matrices`, `shapes` and `planes` has the input's entry and then the output's. */
typedef struct {
    const float *x, *kernel, *shift, *matrices;
    const int32_t *shapes, *inputs, *outputs, *planes;
    const Row *rows;
    const Panel *panels;
    float *y;
    int64_t tiles, count, tiles_per_task, input_floats, output_floats, channels, filters, panel_count, points;
    int64_t input_pitch, output_pitch, relu;
} Winograd;

/* A transform reads in too many places at once for the CPU to foresee, so the products before it fetch its memory. */
static void fetch_element(const float *data, Tiles tiles, int64_t first, int64_t count, int64_t element,
                          int64_t channels) {
    const float *sample = data + first / tiles.tiles * tiles.sample_floats;
    for (int64_t tile = first % tiles.tiles; count > 0; count--) {
        const int32_t offset = tiles.offsets[tile * POINTS * POINTS + element];
        for (int64_t at = 0; offset >= 0 && at < channels; at += CACHE_LINE_FLOATS)
            __builtin_prefetch(sample + offset + at, 0, 2);
        if (++tile == tiles.tiles) tile = 0, sample += tiles.sample_floats;
    }
}

KERNEL(winograd) {
    const Winograd *job = arguments;
    const int64_t first = task * job->tiles_per_task, count = least(job->tiles_per_task, job->count - first);
    const Tiles sources = {job->inputs, job->tiles, job->input_floats},
                outputs = {job->outputs, job->tiles, job->output_floats};
    const Tiles inputs = {job->planes, 1, job->input_pitch},
                products = {job->planes + POINTS * POINTS, 1, job->output_pitch};
    transform_tiles(transform_of(job->matrices, job->shapes, job->channels), job->x, sources, first, scratch, inputs, 0,
                    count);
    const Run run = {0, 0, (int32_t)job->channels};
    Strip strip = {
        .first_row = job->rows, .end_row = job->rows + count, .first_run = &run, .end_run = &run + 1, .a_step = 1};
    for (int64_t point = 0; point < job->points; point++) {
        for (const Panel *panel = job->panels; panel < job->panels + job->panel_count; panel++) {
            strip.a = scratch + inputs.offsets[point], strip.c = scratch + products.offsets[point] + panel->c;
            strip.b = job->kernel + panel->b + point * job->channels * panel->b_step, strip.b_step = panel->b_step;
            strip.lanes = panel->lanes;
            multiply_strip(&strip, ONE_NUMBER, panel->vectors);
        }
        fetch_element(job->y, outputs, first, count, point, job->filters);
        fetch_element(job->x, sources, first + count, least(count, job->count - first - count), point, job->channels);
    }
    Transform back = transform_of(job->matrices + 2 * POINTS * POINTS, job->shapes + 4, job->filters);
    back.shift = job->shift, back.relu = job->relu;
    transform_tiles(back, scratch, products, 0, job->y, outputs, first, count);
    return 0;
}
