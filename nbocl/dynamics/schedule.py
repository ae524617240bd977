"""When a run searches. It follows from the steps at which lists went stale, never from timing."""

from dataclasses import dataclass

NEVER = 2**40


@dataclass
class Schedule:
    """Searches at a fixed interval, which creeps up until a list goes stale and then backs off.

    Attributes:
        searched: The step of the last search.
        interval: Steps between searches.
        patience: How many lists must last before a longer interval is tried.
        streak: How many have.
    """

    searched: int
    interval: int
    patience: int = 2
    streak: int = 0

    def reach(self, step: int) -> bool:
        """Take note that the run has come to this step, and say whether it searches there."""
        while step - self.searched >= self.interval:
            self.searched += self.interval
            self.streak += 1
            if self.streak >= self.patience:
                self.interval, self.patience, self.streak = (
                    self.interval + 1,
                    max(2, self.patience * 3 // 4),
                    0,
                )
        return self.searched == step

    def went_stale(self, step: int, most_patience: int) -> None:
        """Take note of a search that could not wait."""
        if self.interval != NEVER:
            self.interval = max(1, min(self.interval - 1, (self.interval + step - self.searched + 1) // 2))
            self.patience, self.streak = min(4 * self.patience, most_patience), 0
        self.searched = step
