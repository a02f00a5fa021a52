/* One SIMD register of HB_REAL, on the vector extensions of GCC and Clang. setup.py gives VECTOR_BYTES and PANEL. */
#ifndef HBFAST_VECTOR_H
#define HBFAST_VECTOR_H

#include <math.h>
#include <stdint.h>

typedef HB_REAL real;

/* EXP_CUTOFF leaves room to multiply an activation by an error and a distance without going subnormal.
   EXP2_TERMS is a Chebyshev fit of (2^f - 1) / f on [-1/2, 1/2], highest power first.
   LOG_TERMS is one of (log((1 + s) / (1 - s)) - 2 s) / s^3 in s^2, for |s| < 0.172.
   MAX_DISTANCE leaves room for a weight times its power 3/2, and MIN_DISTANCE for its reciprocal. */
#ifdef HB_FLOAT32
typedef uint32_t real_bits;
#define MANTISSA_BITS 23
#define MIN_DISTANCE 1e-18
#define MAX_DISTANCE 1e18
#define EXP_CUTOFF 44
#define real_sqrt sqrtf
static const real EXP2_TERMS[] = {0.0013381302537320797, 0.009666368515385448, 0.05550381013796457,
                                  0.2402234903802036, 0.6931471805599453};
static const real LOG_TERMS[] = {0.29580046168312196, 0.3998877843365144, 0.6666668504478588};
#else
typedef uint64_t real_bits;
#define MANTISSA_BITS 52
#define MIN_DISTANCE 1e-120
#define MAX_DISTANCE 1e120
#define EXP_CUTOFF 350
#define real_sqrt sqrt
static const real EXP2_TERMS[] = {4.4549605981865186e-10, 7.072585949269223e-09, 1.0178062445845774e-07,
                                  1.321544258792169e-06, 1.525273382983612e-05, 0.0001540353044173605,
                                  0.0013333558146416936, 0.009618129107606888, 0.0555041086648216,
                                  0.24022650695910097, 0.6931471805599453};
static const real LOG_TERMS[] = {0.14616576421644387, 0.15331711346672997, 0.18182889433757515, 0.22222211130560726,
                                 0.28571428626001427, 0.3999999999989945, 0.666666666666667};
#endif

#define LANES ((int)(VECTOR_BYTES / sizeof(real)))
#define VECTOR_OP static inline __attribute__((always_inline))

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits vec_bits __attribute__((vector_size(VECTOR_BYTES)));

VECTOR_OP vec splat(real value) { return value - (vec){0}; }

/* At any real, whether or not a vector begins there. */
typedef vec loose_vec __attribute__((aligned(sizeof(real))));
VECTOR_OP vec read_vec(const real *at) { return *(const loose_vec *)at; }
VECTOR_OP void write_vec(real *at, vec value) { *(loose_vec *)at = value; }

/* Four rows of four reals. Compilers turn each of these initialisers into one shuffle. */
VECTOR_OP void transpose_four(const real *source, int64_t source_stride, real *target, int64_t target_stride) {
    typedef real four __attribute__((vector_size(4 * sizeof(real)), aligned(sizeof(real))));
    four pairs[4];
    for (int row = 0; row < 4; row += 2) {
        four a = *(const four *)(source + row * source_stride), b = *(const four *)(source + (row + 1) * source_stride);
        pairs[row] = (four){a[0], b[0], a[1], b[1]};
        pairs[row + 1] = (four){a[2], b[2], a[3], b[3]};
    }
    for (int half = 0; half < 2; half++) {
        four a = pairs[half], b = pairs[half + 2];
        *(four *)(target + 2 * half * target_stride) = (four){a[0], a[1], b[0], b[1]};
        *(four *)(target + (2 * half + 1) * target_stride) = (four){a[2], a[3], b[2], b[3]};
    }
}

/* a < b ? then : otherwise, lane by lane. */
VECTOR_OP vec if_less(vec a, vec b, vec then, vec otherwise) {
    vec_bits less = (vec_bits)(a < b);
    return (vec)((less & (vec_bits)then) | (~less & (vec_bits)otherwise));
}

/* Both give `b` where `a` is NaN. */
VECTOR_OP vec minimum(vec a, vec b) { return if_less(a, b, a, b); }
VECTOR_OP vec maximum(vec a, vec b) { return if_less(b, a, a, b); }

VECTOR_OP vec root(vec v) {
    vec result;
    for (int lane = 0; lane < LANES; lane++) result[lane] = real_sqrt(v[lane]);
    return result;
}

#define ADD_HALVES(sum, whole, bytes)                             \
    typedef real half##bytes __attribute__((vector_size(bytes))); \
    union { __typeof__(whole) all; half##bytes half[2]; } sum##_parts = {whole}; \
    half##bytes sum = sum##_parts.half[0] + sum##_parts.half[1]

VECTOR_OP real total(vec v) {
#if VECTOR_BYTES == 64
    ADD_HALVES(wide, v, 32);
    ADD_HALVES(narrow, wide, 16);
#elif VECTOR_BYTES == 32
    ADD_HALVES(narrow, v, 16);
#else
    vec narrow = v;
#endif
#ifdef HB_FLOAT32
    return (narrow[0] + narrow[2]) + (narrow[1] + narrow[3]);
#else
    return narrow[0] + narrow[1];
#endif
}

/* exp(-q) for q >= 0, and exactly 0 from EXP_CUTOFF on. */
VECTOR_OP vec exp_minus(vec q) {
    const vec minus_log2e = splat(-1.4426950408889634);
    /* Adding 1.5 * 2^MANTISSA_BITS rounds to an integer and leaves it in the lowest bits. */
    const vec rounder = splat(3 * ((real_bits)1 << (MANTISSA_BITS - 1)));
    vec rounded = q * minus_log2e + rounder;
    vec fraction = q * minus_log2e + (rounder - rounded);
    vec power = splat(EXP2_TERMS[0]);
    for (unsigned term = 1; term < sizeof EXP2_TERMS / sizeof(real); term++)
        power = power * fraction + EXP2_TERMS[term];
    power = power * fraction + 1;
    vec scaled = (vec)((vec_bits)power + ((vec_bits)rounded << MANTISSA_BITS));
    return if_less(q, splat(EXP_CUTOFF), scaled, splat(0));
}

/* log(q) for a normal q > 0, as q = 2^exponent m with m between the roots of 1/2 and 2. */
VECTOR_OP vec logarithm(vec q) {
    const vec_bits one = (vec_bits)splat(1);
    /* The lowest bits of 2^MANTISSA_BITS count in ones, so an integer put there becomes a real. */
    const vec_bits counter = (vec_bits)splat((real_bits)1 << MANTISSA_BITS);
    vec_bits biased = ((vec_bits)q + (one - (vec_bits)splat(0.7071067811865476))) >> MANTISSA_BITS;
    vec exponent = (vec)(counter + biased) - (vec)(counter + (one >> MANTISSA_BITS));
    vec m = (vec)((vec_bits)q - (biased << MANTISSA_BITS) + one);
    vec s = (m - 1) / (m + 1), square = s * s, series = splat(LOG_TERMS[0]);
    for (unsigned term = 1; term < sizeof LOG_TERMS / sizeof(real); term++) series = series * square + LOG_TERMS[term];
    return exponent * splat(0.6931471805599453) + s * (series * square + 2);
}

#endif
