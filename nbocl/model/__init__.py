"""What a calculation is about: particles, settings, boxes and results. No OpenCL."""
