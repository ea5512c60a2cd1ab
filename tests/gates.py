"""How far a figure may fall short of the one that the manual gives."""

STANDARD_ERRORS = 3


def least(rate, total):
    """The lowest acceptable value of a rate, among so many."""
    return rate - STANDARD_ERRORS * (rate * (1 - rate) / total) ** 0.5


def holds(figure, rate):
    """For a rate of `evaluate`, as a dict, which should be this one or higher."""
    return figure["value"] >= least(rate, figure["total"])
