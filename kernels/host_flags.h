/* Words of the host's memory, through which it and a running kernel signal to each other; see opencl/host_flags.py. */
#include "vendor.h"

/* Set the word. A host that sees the value then sees all that this work-item has written, or waited for. */
INLINE void tell_host(global long *flag, long value)
{
#if KERNELS_PTX
    __asm__ volatile("fence.acq_rel.sys;" ::: "memory");
#elif KERNELS_CPU
    __atomic_thread_fence(__ATOMIC_RELEASE);
#endif
    *(volatile global long *)flag = value;
}

#if FUSED
/* The clock by which a kernel that waits for the host gives up. */
INLINE long nanoseconds(void)
{
#if KERNELS_PTX
    long now;
    __asm__ volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
#else
    return (long)__builtin_readcyclecounter() / 4; /* a CPU fuses in tests only, which need no exact clock */
#endif
}
#endif
