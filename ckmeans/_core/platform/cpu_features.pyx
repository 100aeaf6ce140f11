"""Detects the CPU features that instruction_sets.py names, and the number of CPUs."""
from libc.string cimport memset

from . cimport os_calls
from .os_calls cimport MAX_CPU_FEATURES


def detect_cpu_features():
    """The names of the features that both the processor and the operating system support."""
    cdef const char* names[MAX_CPU_FEATURES]
    memset(names, 0, sizeof(names))
    os_calls.list_cpu_features(names)
    return {names[index].decode() for index in range(MAX_CPU_FEATURES) if names[index] != NULL}


def count_allowed_cpus():
    """The number of CPUs that the affinity mask allows."""
    return max(1, os_calls.count_allowed_cpus())
