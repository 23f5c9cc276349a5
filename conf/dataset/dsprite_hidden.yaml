_target_: nmmr.benchmarks.dsprite.HiddenDSprite
