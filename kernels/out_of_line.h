/* PoCL pastes a kernel into each of its two launchers, whatever its attributes say, and then optimises and assembles
 * all three copies. opencl/pocl.py prevents that with the macros below. */

/* LLVM never inlines a function that calls one which, like setjmp, may return twice. */
static __attribute__((noinline, returns_twice)) void like_setjmp(void) { __asm__ volatile(""); }

/* A kernel's first statement. The call would also hamper register allocation, so it has to vanish in time: no launch
 * has an offset, and PoCL makes use of that between inlining and assembling. */
#define STAY_OUT_OF_LINE if (get_global_offset(0)) like_setjmp();

/* A kernel's attribute. Without it, only a launcher would get the widest vector registers. */
#define WIDEST_VECTORS __attribute__((min_vector_width(512)))
