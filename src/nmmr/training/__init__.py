"""Lightning: the learners, their optimisers and the trainer. These names are all that a new method needs."""

from nmmr.training.batches import minibatches
from nmmr.training.descent import Descent
from nmmr.training.learner import Minimiser, Schedule
from nmmr.training.stacking import train

__all__ = ["Descent", "Minimiser", "Schedule", "minibatches", "train"]
