/* Kernels over a matrix (rows, channels) with something to apply or to add up for each channel: bias, ReLU, batch
 * normalisation and the global average. A task takes a stretch of rows, and leaves its own partial sums. */
#pragma once

#include "last_axis.h"

typedef struct {
    int64_t rows, channels, rows_per_task;
} Matrix;

/* A few rows at a time: enough to pay for loading a channel's constants, and few enough to read memory in order. */
enum { STRIP_ROWS = 8 };

typedef struct {
    int64_t column, left; /* the vector's first channel, and how many there are from it on */
    int64_t start, end;   /* where it is in the strip's first row, and in the row after its last */
    bool is_first;
} ChannelStrip;

#define EACH_STRIP(strip, matrix, task)                                                                                \
    for (int64_t first_ = (task) * (matrix).rows_per_task, row_ = first_,                                              \
                 end_ = least(first_ + (matrix).rows_per_task, (matrix).rows);                                         \
         row_ < end_; row_ += STRIP_ROWS)                                                                              \
        for (ChannelStrip strip = {0, (matrix).channels, row_ * (matrix).channels,                                     \
                                   least(row_ + STRIP_ROWS, end_) * (matrix).channels, row_ == first_};                \
             strip.left > 0; strip.column += LANES, strip.left -= LANES, strip.start += LANES, strip.end += LANES)

INLINE Floats of_channels(const float *vector, ChannelStrip strip, float otherwise) {
    return vector ? load_some(vector + strip.column, strip.left) : splat(otherwise);
}

INLINE void accumulate(float *sums, ChannelStrip strip, Floats more) {
    store_some(sums + strip.column, strip.is_first ? more : more + of_channels(sums, strip, 0), strip.left);
}

/* y = (x - center) * scale + shift, and ReLU. Any of them may be left out. */
typedef struct {
    const float *x, *center, *scale, *shift;
    float *y;
    Matrix matrix;
    int64_t relu;
} Affine;

KERNEL(affine) {
    const Affine job = *(const Affine *)arguments;
    const Floats floor = splat(job.relu ? 0 : -INFINITY);
    EACH_STRIP (strip, job.matrix, task) {
        Floats center = of_channels(job.center, strip, 0), scale = of_channels(job.scale, strip, 1);
        Floats shift = of_channels(job.shift, strip, 0);
        for (int64_t at = strip.start; at < strip.end; at += job.matrix.channels)
            store_some(job.y + at, larger(floor, (load_some(job.x + at, strip.left) - center) * scale + shift),
                       strip.left);
    }
    return 0;
}

/* dx = dy where a ReLU's output y is positive, and the sum of dx for each channel. Either may be left out. */
typedef struct {
    const float *dy, *y;
    float *dx, *partials;
    Matrix matrix;
} RectifiedSums;

KERNEL(rectified_sums) {
    const RectifiedSums job = *(const RectifiedSums *)arguments;
    EACH_STRIP (strip, job.matrix, task) {
        Floats sum = splat(0);
        for (int64_t at = strip.start; at < strip.end; at += job.matrix.channels) {
            Floats gradient = load_some(job.dy + at, strip.left);
            if (job.y) {
                gradient = only(load_some(job.y + at, strip.left) > 0, gradient);
                store_some(job.dx + at, gradient, strip.left);
            }
            sum += gradient;
        }
        if (job.partials) accumulate(job.partials + task * job.matrix.channels, strip, sum);
    }
    return 0;
}

/* The sums of each sample's rows. `matrix` describes one sample. */
typedef struct {
    const float *x;
    float *partials;
    Matrix matrix;
    int64_t tasks_per_sample;
} SampleSums;

KERNEL(sample_sums) {
    const SampleSums job = *(const SampleSums *)arguments;
    const int64_t sample = task / job.tasks_per_sample, channels = job.matrix.channels;
    const int64_t first = task % job.tasks_per_sample * job.matrix.rows_per_task;
    sum_columns(job.x + (sample * job.matrix.rows + first) * channels, job.partials + task * channels,
                least(job.matrix.rows_per_task, job.matrix.rows - first), channels);
    return 0;
}

/* For each task, the sums of d and of d squared, where d is x less the task's first row. Sums of x itself would
 * cancel where the mean is far from zero. */
typedef struct {
    const float *x;
    float *partials;
    Matrix matrix;
} Moments;

KERNEL(moments) {
    const Moments job = *(const Moments *)arguments;
    const int64_t channels = job.matrix.channels;
    float *partials = job.partials + task * 2 * channels;
    EACH_STRIP (strip, job.matrix, task) {
        Floats pivot = of_channels(job.x + task * job.matrix.rows_per_task * channels, strip, 0), sum = {0},
               squares = {0};
        for (int64_t at = strip.start; at < strip.end; at += channels) {
            Floats difference = load_some(job.x + at, strip.left) - pivot;
            sum += difference, squares += difference * difference;
        }
        accumulate(partials, strip, sum);
        accumulate(partials + channels, strip, squares);
    }
    return 0;
}

typedef struct {
    const float *x, *partials;
    float *mean, *variance;
    Matrix matrix;
} CombineMoments;

/* Each task takes one vector of channels, in double precision. */
KERNEL(combine_moments) {
    typedef double Doubles __attribute__((vector_size(8 * LANES)));
    const CombineMoments *job = arguments;
    const Matrix matrix = job->matrix;
    const int64_t column = task * LANES, left = matrix.channels - column;
    const Doubles origin =
        matrix.rows ? __builtin_convertvector(load_some(job->x + column, left), Doubles) : (Doubles){0};
    Doubles sum = {0}, squares = {0};
    const float *partials = job->partials + column;
    for (int64_t row = 0; row < matrix.rows; row += matrix.rows_per_task, partials += 2 * matrix.channels) {
        double count = (double)least(matrix.rows_per_task, matrix.rows - row);
        Doubles pivot =
            __builtin_convertvector(load_some(job->x + row * matrix.channels + column, left), Doubles) - origin;
        Doubles own_sum = __builtin_convertvector(load_some(partials, left), Doubles);
        Doubles own_squares = __builtin_convertvector(load_some(partials + matrix.channels, left), Doubles);
        sum += own_sum + count * pivot;
        squares += own_squares + pivot * (2 * own_sum + count * pivot);
    }
    double rows = matrix.rows ? (double)matrix.rows : 1;
    Doubles mean = sum / rows;
    store_some(job->mean + column, __builtin_convertvector(origin + mean, Floats), left);
    store_some(job->variance + column, rectify(__builtin_convertvector(squares / rows - mean * mean, Floats)), left);
    return 0;
}

/* What normalising multiplies by, and, if asked, what it then adds to a convolution that still lacks its bias. */
typedef struct {
    const float *gamma, *beta, *mean, *variance, *bias;
    float *scale, *shift;
    int64_t channels;
    double epsilon;
} NormFactors;

KERNEL(norm_factors) {
    const NormFactors *job = arguments;
    for (int64_t channel = 0; channel < job->channels; channel++) {
        float scale = job->gamma[channel] / sqrtf(job->variance[channel] + (float)job->epsilon);
        job->scale[channel] = scale;
        if (job->shift)
            job->shift[channel] =
                ((job->bias ? job->bias[channel] : 0) - job->mean[channel]) * scale + job->beta[channel];
    }
    return 0;
}

/* The gradient of batch normalisation takes two passes: `norm_sums` and then `norm_gradient`. Both work out again which
 * elements the ReLU let through, which costs less than reading its output. */
typedef struct {
    const float *dy, *x, *mean, *variance, *scale, *beta;
    float *gamma_partials, *beta_partials;
    Matrix matrix;
    int64_t relu;
    double epsilon;
} NormSums;

INLINE Floats through_relu(Floats dy, Floats centered, Floats scale, Floats beta, bool relu) {
    return relu ? only(centered * scale + beta > 0, dy) : dy;
}

KERNEL(norm_sums) {
    const NormSums job = *(const NormSums *)arguments;
    const int64_t channels = job.matrix.channels;
    float *for_gamma = job.gamma_partials + task * channels, *for_beta = job.beta_partials + task * channels;
    EACH_STRIP (strip, job.matrix, task) {
        Floats mean = of_channels(job.mean, strip, 0), scale = of_channels(job.scale, strip, 1);
        Floats beta = of_channels(job.beta, strip, 0), sum = {0}, products = {0};
        for (int64_t at = strip.start; at < strip.end; at += channels) {
            Floats centered = load_some(job.x + at, strip.left) - mean;
            Floats gradient = through_relu(load_some(job.dy + at, strip.left), centered, scale, beta, job.relu);
            sum += gradient, products += gradient * centered;
        }
        accumulate(for_beta, strip, sum);
        accumulate(for_gamma, strip, products);
    }
    for (int64_t at = 0, left = channels; left > 0; at += LANES, left -= LANES) {
        Floats deviation = root(load_some(job.variance + at, left) + (float)job.epsilon);
        store_some(for_gamma + at, load_some(for_gamma + at, left) / deviation, left);
    }
    return 0;
}

/* `share` is one over the number of rows, or 0 if the statistics were given and so do not depend on x. */
typedef struct {
    const float *dy, *x, *mean, *variance, *scale, *beta, *dgamma, *dbeta;
    float *dx;
    Matrix matrix;
    int64_t relu;
    double epsilon, share;
} NormGradient;

KERNEL(norm_gradient) {
    const NormGradient job = *(const NormGradient *)arguments;
    float *slopes = scratch;
    for (int64_t at = 0, left = job.matrix.channels; left > 0; at += LANES, left -= LANES) {
        Floats deviation = root(load_some(job.variance + at, left) + (float)job.epsilon);
        store_some(slopes + at, load_some(job.dgamma + at, left) * (float)job.share / deviation, left);
    }
    EACH_STRIP (strip, job.matrix, task) {
        Floats mean = of_channels(job.mean, strip, 0), scale = of_channels(job.scale, strip, 1);
        Floats beta = of_channels(job.beta, strip, 0), slope = of_channels(slopes, strip, 0);
        Floats offset = of_channels(job.dbeta, strip, 0) * (float)job.share;
        for (int64_t at = strip.start; at < strip.end; at += job.matrix.channels) {
            Floats centered = load_some(job.x + at, strip.left) - mean;
            Floats gradient = through_relu(load_some(job.dy + at, strip.left), centered, scale, beta, job.relu);
            store_some(job.dx + at, (gradient - offset - centered * slope) * scale, strip.left);
        }
    }
    return 0;
}
