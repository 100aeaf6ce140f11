/* Vector primitives, as wide as the instruction set that the file is compiled for. They contain no algorithm.
 * simd.pxd documents each of them. */
#pragma once

#if defined(__AVX512VNNI__)
#include "avx512.h"
#elif defined(__AVX2__)
#include "avx2.h"
#elif defined(__SSE2__)
#include "sse2.h"
#elif defined(__aarch64__)
#include "neon.h"
#else
#error "ckmeans needs an x86-64 or AArch64 processor"
#endif

PRIMITIVE vec_f64 load_masked_f64(const void *p, int count) { return (vec_f64)load_masked_f32(p, 2 * count); }
