"""Q itself: weighted losses that stand for a prior on models, or for the law of a loss."""
