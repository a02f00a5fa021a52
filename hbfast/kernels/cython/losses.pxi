# Each is a `LossKernel`, with lanes across rows. The classes in `hbfast.losses` have the same names.
# A missing target arrives as infinity, and adds nothing.

from libc.math cimport INFINITY, log, sqrt


cdef inline vec if_known(vec target, vec value) noexcept nogil:
    return if_less(target, splat(INFINITY), value, splat(0))


cdef double squared_error(
    index n_outputs, double _, const vec* targets, const vec* weights, vec* outputs
) noexcept nogil:
    return huber(n_outputs, INFINITY, targets, weights, outputs)


cdef double huber(index n_outputs, double delta, const vec* targets, const vec* weights, vec* outputs) noexcept nogil:
    """r^2 up to |r| = delta, and its tangent beyond."""
    cdef index width = TILE_ROWS // LANES, output, i
    cdef vec sum = splat(0), residual, clipped
    for output in range(n_outputs):
        for i in range(width):
            residual = if_known(targets[output * width + i], outputs[output * width + i] - targets[output * width + i])
            clipped = maximum(splat(-delta), minimum(splat(delta), residual))
            sum += weights[i] * clipped * (residual + (residual - clipped))
            outputs[output * width + i] = splat(2) * weights[i] * clipped
    return total(sum)


cdef double poisson(index n_outputs, double most, const vec* targets, const vec* weights, vec* outputs) noexcept nogil:
    """The deviance of a mean exp(output), with outputs cut off at `most`."""
    cdef index width = TILE_ROWS // LANES, output, i, term
    cdef vec sum = splat(0), log_mean, mean, target, miss, series
    for output in range(n_outputs):
        for i in range(width):
            log_mean = minimum(outputs[output * width + i], splat(most))
            mean, target = exp_minus(-log_mean), targets[output * width + i]
            miss = log_mean - logarithm(maximum(target, splat(MIN_DISTANCE)))
            # It is target (exp(miss) - 1 - miss), which near zero cancels to any sign unless summed as a series.
            series = splat(1)
            for term in range(9, 2, -1):
                series = splat(1) + series * miss * splat(1.0 / term)
            series = target * miss * miss * series * splat(0.5)
            series = if_less(miss * miss, splat(0.01), series, (mean - target) - target * miss)
            sum += weights[i] * if_known(target, series)
            outputs[output * width + i] = splat(2) * weights[i] * if_known(target, mean - target)
    return 2 * total(sum)


cdef double quantile(index n_outputs, double share, const vec* targets, const vec* weights, vec* outputs) noexcept nogil:
    """The pinball loss, over the root of share (1 - share)."""
    cdef index width = TILE_ROWS // LANES, output, i
    cdef double spread = sqrt(share * (1 - share))
    cdef vec sum = splat(0), residual, slope
    for output in range(n_outputs):
        for i in range(width):
            residual = outputs[output * width + i] - targets[output * width + i]
            slope = weights[i] * if_less(splat(0), residual, splat((1 - share) / spread), splat(-share / spread))
            sum += if_known(targets[output * width + i], slope * residual)
            outputs[output * width + i] = if_known(targets[output * width + i], slope)
    return total(sum)


cdef double cross_entropy(
    index n_classes, double _, const vec* labels, const vec* weights, vec* outputs
) noexcept nogil:
    """Softmax cross-entropy. The targets are one column of class numbers."""
    cdef index width = TILE_ROWS // LANES, label, i, lane
    cdef vec top, partition, gap, miss, is_label
    cdef double sum = 0
    for i in range(width):
        top = outputs[i]
        for label in range(1, n_classes):
            top = maximum(top, outputs[label * width + i])
        partition = gap = splat(0)
        for label in range(n_classes):
            miss = labels[i] - splat(label)
            gap = if_less(miss * miss, splat(0.25), top - outputs[label * width + i], gap)
            outputs[label * width + i] = exp_minus(top - outputs[label * width + i])
            partition += outputs[label * width + i]
        for label in range(n_classes):
            miss = labels[i] - splat(label)
            is_label = if_less(miss * miss, splat(0.25), splat(1), splat(0))
            outputs[label * width + i] = weights[i] * (outputs[label * width + i] / partition - is_label)
        sum += total(weights[i] * gap)
        for lane in range(LANES):
            sum += (<const real*>&weights[i])[lane] * log((<real*>&partition)[lane])
    return sum


cdef double inner_product(
    index n_outputs, double _, const vec* cotangents, const vec* weights, vec* outputs
) noexcept nogil:
    """No estimator's loss: its errors are the targets themselves, which makes its gradient a vector-Jacobian product."""
    cdef index width = TILE_ROWS // LANES, output, i
    cdef vec sum = splat(0), error
    for output in range(n_outputs):
        for i in range(width):
            error = weights[i] * cotangents[output * width + i]
            sum += error * outputs[output * width + i]
            outputs[output * width + i] = error
    return total(sum)


cdef size_t listed(LossKernel loss):
    return <size_t>loss


LOSSES = {
    "squared_error": listed(squared_error),
    "huber": listed(huber),
    "poisson": listed(poisson),
    "quantile": listed(quantile),
    "cross_entropy": listed(cross_entropy),
    "inner_product": listed(inner_product),
}
