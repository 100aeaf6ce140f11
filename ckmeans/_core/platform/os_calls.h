/* Every operating system service and atomic operation that the core uses. os_calls.pxd documents each of them. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define atomic_get(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
#define atomic_set(p, value) __atomic_store_n(p, value, __ATOMIC_SEQ_CST)
#define atomic_add(p, value) __atomic_fetch_add(p, value, __ATOMIC_SEQ_CST)
#define atomic_set_bits(p, bits) __atomic_fetch_or(p, bits, __ATOMIC_SEQ_CST)
#define try_lock(p) (__atomic_exchange_n(p, 1, __ATOMIC_ACQ_REL) == 0)
#define release_lock(p) __atomic_store_n(p, 0, __ATOMIC_RELEASE)

enum { THREAD_STACK_BYTES = 1 << 21 }; /* the defaults range from 128 KiB on musl to 8 MiB on glibc */

#include "cpu_detection.h"
#ifdef _WIN32
#include "os_windows.h"
#else
#include "os_posix.h"
#endif
