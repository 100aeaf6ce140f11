/* CPU detection for os_calls.h. Zig's runtime library has only a stub behind __builtin_cpu_supports. */
#ifdef __x86_64__
#include <cpuid.h>

static inline void list_cpu_features(const char **names) {
    enum { AVX_STATE = 0x06, AVX512_STATE = 0xE6 }; /* the bits of XCR0 that say that the system saves the registers */
    unsigned leaf_1_ecx, leaf_7_ebx, leaf_7_ecx, xcr0, eax, ebx, edx;
    if (!__get_cpuid(1, &eax, &ebx, &leaf_1_ecx, &edx) || !(leaf_1_ecx & bit_OSXSAVE) || !(leaf_1_ecx & bit_AVX)) return;
    if (!__get_cpuid_count(7, 0, &eax, &leaf_7_ebx, &leaf_7_ecx, &edx)) return;
    __asm__ volatile("xgetbv" : "=a"(xcr0), "=d"(edx) : "c"(0));
    if ((xcr0 & AVX_STATE) != AVX_STATE) return;
    if (leaf_1_ecx & bit_FMA) *names++ = "fma";
    if (leaf_7_ebx & bit_AVX2) *names++ = "avx2";
    if ((xcr0 & AVX512_STATE) != AVX512_STATE) return;
    if (leaf_7_ebx & bit_AVX512F) *names++ = "avx512f";
    if (leaf_7_ebx & bit_AVX512BW) *names++ = "avx512bw";
    if (leaf_7_ebx & bit_AVX512DQ) *names++ = "avx512dq";
    if (leaf_7_ebx & bit_AVX512VL) *names++ = "avx512vl";
    if (leaf_7_ecx & bit_AVX512VNNI) *names++ = "avx512vnni";
}
#else
static inline void list_cpu_features(const char **names) {}
#endif

enum { MAX_CPU_FEATURES = 7 };
