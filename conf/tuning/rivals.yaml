# What make tune varies. Each number is drawn between the two ends, evenly in its logarithm.
kpv: {rank: [60, 300], undersmoothing: [1.0, 100.0], relevance.half_weight: [10.0, 500.0], relevance.total: [0.4, 3.0]}
pmmr: {moments.ridge: [0.3, 30.0], moments.bandwidth: [0.3, 1.5], evidence.typical_prior: [0.03, 3.0], relevance.total: [0.4, 3.0]}
kernel_bridge: {moments.ridge: [0.3, 30.0], moments.bandwidth: [0.3, 1.5], evidence.typical_prior: [0.03, 3.0], relevance.total: [0.4, 3.0]}
sieve: {knots: [3, 12], ridge: [1.0, 300.0], evidence.typical_prior: [0.003, 3.0], evidence.conviction: [0.01, 1.0]}
dfpv: {ridge: [0.1, 10.0], sharpness: [1.0, 6.0], training.learning_rate: [0.01, 0.1], training.weight_decay: [3.0e-4, 1.0e-2]}
deep_iv: {sharpness: [0.7, 5.0], first_stage.weight_decay: [1.0e-5, 1.0e-2], training.weight_decay: [1.0e-5, 3.0e-3], relevance.total: [0.3, 3.0]}
deep_gmm: {sharpness: [1.0, 6.0], critic_speed: [1.0, 10.0], training.learning_rate: [0.003, 0.03], training.weight_decay: [1.0e-4, 5.0e-3]}
iw_kernel: {ratio.rank: [40, 200], evidence.linear_prior: [0.1, 30.0], evidence.typical_prior: [0.03, 3.0], relevance.total: [0.4, 3.0]}
iw_mm: {penalty: [0.005, 0.5], sharpness: [0.5, 4.0], learning_rate: [0.005, 0.05], relevance.total: [0.4, 3.0]}
iw_ls: {penalty: [0.005, 0.5], sharpness: [0.5, 4.0], squared_error: [0.001, 0.05], relevance.total: [0.4, 3.0]}
cevae: {latent: [2, 16], training.steps: [300, 1200], training.learning_rate: [0.005, 0.05], training.weight_decay: [1.0e-4, 1.0e-2]}
