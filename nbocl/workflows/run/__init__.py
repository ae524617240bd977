"""A run with its trajectory, log and checkpoint: ``Simulation.run``, ``Replicas.run`` and ``nbocl.run``."""
