"""The force pipeline, on one device."""
