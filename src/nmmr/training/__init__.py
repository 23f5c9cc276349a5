"""Lightning: the learners, their optimisers and the trainer."""
