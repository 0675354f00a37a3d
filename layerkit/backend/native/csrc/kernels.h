/* Every kernel. Each instruction set's file includes this once, with its own LANES and REGISTERS. */
#pragma once

#include "banded.h"
#include "batched.h"
#include "channels.h"
#include "copy.h"
#include "depthwise.h"
#include "last_axis.h"
#include "map.h"
#include "pointwise.h"
#include "pool.h"
#include "product.h"
#include "recurrent.h"
#include "select.h"
#include "sparse.h"
#include "update.h"
#include "warp.h"
#include "winograd.h"

#define NAMED(kernel)                                                                                                  \
    { #kernel, kernel }

// clang-format off
static const NamedKernel kernels[] = {
    NAMED(product), NAMED(pack), NAMED(add_partials), NAMED(transform), NAMED(winograd),
    NAMED(batched_product), NAMED(depthwise), NAMED(masked_maximum), NAMED(winners_gradient),
    NAMED(affine), NAMED(rectified_sums), NAMED(sample_sums),
    NAMED(moments), NAMED(combine_moments), NAMED(norm_factors), NAMED(norm_sums), NAMED(norm_gradient),
    NAMED(pool), NAMED(pool_gradient),
    NAMED(recur), NAMED(recur_gradient),
    NAMED(k_max), NAMED(scatter_steps), NAMED(gather_rows), NAMED(scatter_rows),
    NAMED(axis_sums), NAMED(layer_norm), NAMED(layer_norm_gradient), NAMED(softmax_gradient),
    NAMED(copy), NAMED(map), NAMED(dropout), NAMED(softmax), NAMED(warp), NAMED(banded_product),
    NAMED(require_finite), NAMED(adam),
    {NULL, NULL},
};
// clang-format on
