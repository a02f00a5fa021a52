"""Which of the built instruction sets this CPU can run."""

cdef extern from *:
    """
    #ifdef __x86_64__
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma"))
    #define HAS_AVX512 (HAS_AVX2 && HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl"))
    """
    bint HAS_AVX2, HAS_AVX512


def instruction_sets():
    """Their names, slowest first."""
    present = {"baseline": True, "avx2": HAS_AVX2, "avx512": HAS_AVX512}
    return [name for name in present if present[name]]
