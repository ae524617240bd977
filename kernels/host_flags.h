/* Telling a host that is watching a word of its own memory; see opencl/host_flags.py. */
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
