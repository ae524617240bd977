"""``nbocl.rerun``: the energies of a trajectory's frames, whole and between groups."""
