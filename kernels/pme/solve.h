/* What the passes of solve.cl share.
 *
 * The spectrum is [x][y][depth] of Complex, with the frequencies 0 .. z / 2 along z. From the convolution on, its real
 * and imaginary parts are swapped, as the inverse FFT wants them. engine/pme/fft.py plans how much of it a work-group
 * takes, so that its tiles and the tables that follow them fit in FftMemory, or with LONG_LINES in `tile_size` numbers. */
#include "pme/fft.h"
#include "pme/grid.h"

$FftPlan

/* OWN_TILES is where a work-group has its tiles. Only with LONG_LINES do the kernels have the arguments `tiles` and
 * `tile_size`, since each argument makes a launch slower. */
#if LONG_LINES
$LongFftTables
typedef LongFftTables FftTables;
#define RADICES(axis) tables->radices.axis
#define OWN_TILES (tiles + (size_t)TEAM * tile_size)
#else
$FftTables
#define RADICES(axis) plan.radices.axis
#define OWN_TILES memory->numbers
#endif

typedef struct {
    Complex numbers[FFT_CAPACITY];
} FftMemory;

/* Copy a table to a work-group's own memory. It is whole after the next barrier, with which every FFT begins. */
INLINE TILED const float2 *copied(TILED Complex *to, global const float2 *table, uint count)
{
    FOR_THREADS(n, count)
        ((TILED float2 *)to)[n] = table[n];
    return (TILED const float2 *)to;
}

/* A work-group's rows along z. They are transformed two at a time, as the real and imaginary parts of one line. */
typedef struct {
    Lines lines;
    Lines plane; /* on a GPU, their spectra; if they are a whole plane, these are its lines along y */
    TILED const int2 *places; /* where the frequencies k and -k lie in a transformed line */
    size_t first;             /* counted through all layers */
    uint count, frequencies;
} Rows;

INLINE Rows rows_of(int part, GridShape grid, FftPlan plan, global const FftTables *tables, TILED Complex *memory)
{
    int layer = layer_of(part, plan.row_parts), first = (part - layer * plan.row_parts) * plan.rows;
    uint lines = (plan.rows + 2 * WIDTH - 1) / (2 * WIDTH), pitch = lines | (WIDTH == 1); /* against bank conflicts */
    uint frequencies = grid.z / 2 + 1, table_size = grid.z + frequencies + plan.whole_planes * grid.y;
    TILED Complex *plane = memory + grid.z * pitch;
    TILED const float2 *roots = copied(plane + !KERNELS_CPU * plan.rows * plan.depth, tables->for_rows, table_size);
    return (Rows){{memory, roots, lines, pitch, grid.z},
                  {plane, roots + grid.z + frequencies, plan.depth, plan.depth, grid.y},
                  (TILED const int2 *)(roots + grid.z), (size_t)layer * grid.planes * grid.y + first,
                  min(plan.rows, grid.planes * grid.y - first), frequencies};
}

/* Some of the spectrum's lines along x or y, of which there are `count` in a layer, with elements `stride` apart. */
typedef struct {
    Lines lines;
    global Complex *spectrum; /* of their layer */
    uint first, count, stride;
} Columns;

INLINE Columns columns_of(int part, uint length, uint count, uint stride, FftPlan plan, global const float2 *table,
    uint table_size, global Complex *spectrum, TILED Complex *memory)
{
    int parts = divided(count + plan.lines - 1, inverse_of(plan.lines)), layer = layer_of(part, parts);
    TILED const float2 *roots = copied(memory + length * plan.lines, table, table_size);
    return (Columns){{memory, roots, plan.lines, plan.lines, length},
                     spectrum + (size_t)layer * count * length, (part - layer * parts) * plan.lines, count, stride};
}

/* Copy them to the tile, or back. A work-item keeps to one line; there may be none for it. */
INLINE void move_columns(const Columns *columns, bool back)
{
    uint lines = columns->lines.count, length = columns->lines.length, stride = columns->stride;
    uint own = columns->first + (thread_index() & (lines - 1)), line = min(own, columns->count - 1);
    uint sheet = divided(line, inverse_of(stride));
    global Complex *there = columns->spectrum + (size_t)sheet * (length - 1) * stride + line;
    TILED Complex *tile = columns->lines.tile;
    if (back) {
        FOR_GRID(element, own == line ? length : 0, n, lines)
            there[element * stride] = tile[element * lines + n];
    } else
        LOAD_GRID(4, element, length, n, lines, Complex, own == line ? there[element * stride] : COMPLEX(0, 0),
            tile[element * lines + n] = value)
}
