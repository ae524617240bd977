"""Many frames of a small system in the same launches, each as a replica."""
