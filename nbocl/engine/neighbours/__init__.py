"""The cell grid, the pair list, and when to build it again."""
