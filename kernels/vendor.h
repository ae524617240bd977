/* What differs between devices, but for teams.h. The host sets one of KERNELS_PTX, KERNELS_PORTABLE and KERNELS_CPU.
 * The portable branch is OpenCL C 1.2, with the extensions that opencl/features.py has found.
 *
 * Most kernels run in teams of LANES work-items: a wave on a GPU, and one work-item on a CPU. A team is a work-group,
 * unless the kernel is part of a FUSED one; see crew.h.
 *
 * A kernel is written for one replica; opencl/sources.py moves its pointers to the replica's rows, and fills in
 * the structs that are named after a dollar sign. Arrays are passed as pointers, because NVIDIA's compiler
 * refuses a pointer for a parameter that is declared as an array. */
#pragma OPENCL FP_CONTRACT ON
#if LONG_ATOMICS
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#if KERNELS_PTX /* a stated size would make the compiler ignore the host's limit on registers */
#define KERNEL_OF(size) kernel
#else
#define KERNEL_OF(size) kernel __attribute__((reqd_work_group_size(size, 1, 1)))
#endif

/* TEAM and TEAMS count the teams or, in a GROUP_KERNEL, the work-groups. A kernel that may be fused uses them,
 * and REPLICA, in its own body only, and declares all its local memory with one LOCAL. */
#if FUSED
typedef struct {
    int team, teams, replica;
    local void *memory;
} Part;
#define LANE ((int)(get_local_id(0) % LANES))
#define TEAM part.team
#define TEAMS part.teams
#define REPLICA part.replica
#define LOCAL(Type, name) local Type *name = (local Type *)part.memory
#else
#if SIZED_SUBGROUPS
#define TEAM_KERNEL KERNEL_OF(LANES) __attribute__((intel_reqd_sub_group_size(LANES)))
#else
#define TEAM_KERNEL KERNEL_OF(LANES)
#endif
#define GROUP_KERNEL KERNEL_OF(THREADS)
#define LANE ((int)get_local_id(0))
#define TEAM ((int)get_group_id(0))
#define TEAMS ((int)get_num_groups(0))
#define REPLICA ((int)get_group_id(1))
#define LOCAL(Type, name) local Type name##_itself; local Type *name = &name##_itself
#endif

/* PoCL gives its first thread one work-group more than its share. Where each thread gets one work-group, that
 * would double the time, so those kernels are launched with an idle one first. */
#define IDLE_TEAMS KERNELS_CPU

/* PoCL cannot inline its library where that was built for another processor, and then each call spills every
 * vector register. These are single instructions. Only LESSER and GREATER take vectors. */
#if KERNELS_CPU
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#undef fabs
#undef sqrt
#undef rint
#undef floor
#undef popcount
#undef min
#undef max
#define fabs __builtin_fabsf
#define sqrt __builtin_sqrtf
#define rint __builtin_rintf
#define floor __builtin_floorf
#define popcount __builtin_popcount
#define min LESSER
#define max GREATER
#else
#define LESSER(a, b) fmin(a, b)
#define GREATER(a, b) fmax(a, b)
#endif

/* Visit this lane's share of 0 .. count - 1, of which each team takes TEAM_ITEMS in a row. */
#define FIRST_ITEM (TEAM * TEAM_ITEMS)
#if KERNELS_CPU
#define FOR_ITEMS(item, count) for (int item = FIRST_ITEM; item < min(FIRST_ITEM + TEAM_ITEMS, count); item++)
#else
#define FOR_ITEMS(item, count) for (int item = FIRST_ITEM + LANE; item < (count); item = INT_MAX)
#endif

/* Add to `count` 64-bit sums, `stride` apart, that others add to as well. Only a later kernel may read them. */
INLINE void add_atomically(global long *sums, int stride, const long *values, int count)
{
#if KERNELS_PTX
    UNROLL for (int n = 0; n < count; n++)
        __asm__ volatile("red.global.add.u64 [%0], %1;" ::"l"(sums + n * stride), "l"(values[n]));
#elif KERNELS_CPU
    UNROLL for (int n = 0; n < count; n++)
        __sync_fetch_and_add(sums + n * stride, values[n]);
#elif LONG_ATOMICS
    UNROLL for (int n = 0; n < count; n++)
        atom_add(sums + n * stride, values[n]);
#else /* whoever makes the low word wrap passes on the carry, so the order of additions does not matter */
    uint before[3];
    UNROLL for (int n = 0; n < count; n++)
        before[n] = atomic_add((global uint *)(sums + n * stride), (uint)values[n]);
    UNROLL for (int n = 0; n < count; n++) {
        uint high = (uint)((ulong)values[n] >> 32) + (before[n] > ~(uint)values[n]);
        if (high)
            atomic_add((global uint *)(sums + n * stride) + 1, high);
    }
#endif
}

/* Add to a count that others add to as well, without waiting for it. */
INLINE void add_to_count(global int *count, int value)
{
#if KERNELS_PTX /* in a kernel with fences, the compiler would have even an unused atomic_add return its value */
    __asm__ volatile("{ .reg .pred p; setp.ne.s32 p, %1, 0; @p red.global.add.s32 [%0], %1; }"
                     ::"l"(count), "r"(value));
#else
    if (value)
        atomic_add(count, value);
#endif
}

/* Return 1 / sqrt(x) to about one rounding. */
INLINE float inverse_root(float x)
{
#if KERNELS_PTX
    __asm__("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#elif KERNELS_PORTABLE /* not native_rsqrt, which may have any error: on Intel's CPU runtime it is 6e-5 */
    return rsqrt(x);
#else
    return 1 / sqrt(x);
#endif
}

/* a / b to about two roundings, for a b that is neither huge nor tiny. */
#if KERNELS_PTX
INLINE float reciprocal(float x)
{
    __asm__("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#define QUOTIENT(a, b) ((a) * reciprocal(b))
#else
#define QUOTIENT(a, b) ((a) / (b))
#endif

/* Load a word that is used once, so that it does not push others out of a GPU's caches. */
INLINE uint load_once(global const uint *address)
{
#if KERNELS_PTX
    uint word;
    __asm__ volatile("ld.global.cs.u32 %0, [%1];" : "=r"(word) : "l"(address));
    return word;
#else
    return *address;
#endif
}

/* Keep NVIDIA's compiler from holding what it has loaded so far in registers. */
INLINE void reload_memory(void)
{
#if KERNELS_PTX
    __asm__ volatile("" ::: "memory");
#endif
}

/* Have a CPU bring an address into its cache. It need not be valid. */
INLINE void prefetch_line(global const void *address)
{
#if KERNELS_CPU
    __builtin_prefetch((const void *)(size_t)address);
#endif
}

INLINE float dot3(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE float norm1(float3 a) { return fabs(a.x) + fabs(a.y) + fabs(a.z); }
INLINE float3 cross3(float3 a, float3 b) { return a.yzx * b.zxy - a.zxy * b.yzx; }
