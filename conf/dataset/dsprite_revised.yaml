_target_: nmmr.benchmarks.dsprite.RevisedDSprite
