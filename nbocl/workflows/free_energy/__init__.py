"""``nbocl.free_energy``: sampling in windows that exchange, and the estimate from the samples."""
