"""Forces from nbocl inside other programs. Each module imports the program that it serves."""
