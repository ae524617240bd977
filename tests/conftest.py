"""What every test shares."""

import os

# Otherwise the first worker to use JAX takes three quarters of a GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
