"""The client of the force pipeline that takes positions from the host and gives forces back."""
