/* Where the atoms are in a trial. The device keeps the last evaluation's atoms, the *base*, as they were. Those of the
 * trial, and those whose moves have been *accepted* since, are listed apart. */
#include "probes/probe.h"

$TrialAtoms
$AcceptedMove

#define FILTER_WORDS 128

typedef struct {
    long exact[3 * MOST_TRIAL_ATOMS];
    int atoms[MOST_TRIAL_ATOMS];
    /* A bit, modulo the table's size, for each atom that the probe must not simply take from the base. */
    uint may_be_special[FILTER_WORDS];
    Scratch scratch;
} TrialMemory;

typedef struct {
    local TrialMemory *memory;
    int count, accepted_count;
    global const AcceptedMove *accepted;
    global const long *exact; /* of the base, like the parameters */
    global const AtomParameters *parameters;
    global const AtomParameters *new_parameters; /* of the trial's atoms, or null */
} Trial;

typedef struct {
    int atom;
    long3 exact;
    AtomParameters parameters;
} Atom;

/* These return an atom's place in a list, or -1. */
INLINE int place_in_trial(const Trial *trial, int atom)
{
    int place = trial->count - 1;
    while (place >= 0 && trial->memory->atoms[place] != atom)
        place--;
    return place;
}

INLINE int place_in_accepted(const Trial *trial, int atom)
{
    int place = trial->accepted_count - 1;
    while (place >= 0 && trial->accepted[place].atom != atom)
        place--;
    return place;
}

INLINE Atom base_atom(const Trial *trial, int atom)
{
    return (Atom){atom, load_exact(trial->exact, atom), trial->parameters[atom]};
}

INLINE Atom trial_atom(const Trial *trial, int place)
{
    local const long *x = trial->memory->exact + 3 * place;
    int atom = trial->memory->atoms[place];
    return (Atom){atom, (long3)(x[0], x[1], x[2]),
                  trial->new_parameters ? trial->new_parameters[place] : trial->parameters[atom]};
}

INLINE Atom accepted_atom(const Trial *trial, int place)
{
    int atom = trial->accepted[place].atom;
    return (Atom){atom, given_position(trial->accepted[place].position, 0), trial->parameters[atom]};
}

INLINE Atom any_atom(const Trial *trial, int atom)
{
    int place = place_in_trial(trial, atom);
    if (place >= 0)
        return trial_atom(trial, place);
    place = place_in_accepted(trial, atom);
    return place >= 0 ? accepted_atom(trial, place) : base_atom(trial, atom);
}

INLINE void mark_special(local TrialMemory *memory, int atom)
{
    atomic_or(memory->may_be_special + (atom >> 5 & (FILTER_WORDS - 1)), 1u << (atom & 31));
}

INLINE bool may_be_special(local const TrialMemory *memory, int atom)
{
    return memory->may_be_special[atom >> 5 & (FILTER_WORDS - 1)] >> (atom & 31) & 1;
}

INLINE void put_position(local TrialMemory *memory, int place, long3 x)
{
    memory->exact[3 * place] = x.x, memory->exact[3 * place + 1] = x.y, memory->exact[3 * place + 2] = x.z;
}

/* Have a team load the trial's atoms: at these positions or, if those are null, where they are now. Return NaN if a
 * position is unusable, and otherwise 0. */
INLINE float load_trial(const Trial *trial, global const int *atoms, global const long *positions)
{
    local TrialMemory *memory = trial->memory;
    float fault = 0;
    ROLLED for (int word = LANE; word < FILTER_WORDS; word += LANES)
        memory->may_be_special[word] = 0;
    team_sync();
    ROLLED for (int place = LANE; place < trial->count; place += LANES) {
        int atom = memory->atoms[place] = atoms[place];
        long3 x = positions ? given_position(positions, place) : load_exact(trial->exact, atom);
        fault = is_usable(x) ? fault : NAN;
        put_position(memory, place, is_usable(x) ? x : load_exact(trial->exact, atom));
        mark_special(memory, atom);
    }
    team_sync();
    ROLLED for (int n = LANE; n < trial->accepted_count; n += LANES) {
        int atom = trial->accepted[n].atom, place = positions ? -1 : place_in_trial(trial, atom);
        mark_special(memory, atom);
        if (place >= 0)
            put_position(memory, place, accepted_atom(trial, n).exact);
    }
    return fault;
}
