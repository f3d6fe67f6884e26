"""Choose eps and the density threshold from the data alone."""

from densetide.tuning.suggestion import Suggestion, suggest

__all__ = ["Suggestion", "suggest"]
