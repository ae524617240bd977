"""OpenMM's objects and XML files. OpenMM supplies parameters only; it computes nothing."""
