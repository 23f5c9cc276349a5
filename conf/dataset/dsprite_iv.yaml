_target_: nmmr.benchmarks.dsprite.InstrumentalDSprite
path: null # the published 4096 by 10 matrix, as a .npy file
