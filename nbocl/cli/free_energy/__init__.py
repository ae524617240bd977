"""nbocl free-energy."""
