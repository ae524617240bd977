"""The calculators: the public classes that take positions from the host and give forces back."""
