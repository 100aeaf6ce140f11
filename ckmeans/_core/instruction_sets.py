"""The instruction sets that the kernel is compiled for. The build, the dispatch and the tests all read this table."""

# For each module in targets/, the x86-64 CPU features that it is compiled with (as -m<feature>) and that it requires at
# run time. The dispatch takes the last entry that the processor supports, by platform/cpu_detection.h.
INSTRUCTION_SETS: dict[str, tuple[str, ...]] = {
    "baseline": (),  # SSE2 on x86-64, NEON on AArch64
    "avx2": ("avx2", "fma"),
    "avx512": ("avx2", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"),
}
