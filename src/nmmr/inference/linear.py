"""The curve of two-stage least squares, with its robust or cluster-robust covariance."""

from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.methods.two_sls import two_stage


def linear_curve(sample: Sample, grid: Tensor) -> tuple[Tensor, Tensor]:
    """Contrasts have the usual sandwich variance (HC0). Levels add that of averaging over the rows."""
    fit, split = two_stage(sample), 1 + grid.shape[1]
    own, others = fit.coefficients[:split], fit.coefficients[split:]
    means = sample.regressors[:, split - 1 :].mean(0)
    # The curve is (1, a) times these: the level at a = 0, and the treatment's slopes.
    sensitivity = fit.sensitivity[:split].clone()
    sensitivity[0] += means @ fit.sensitivity[split:]

    def influence(rows: Sample) -> Tensor:
        regressors = with_constant(rows.regressors)
        values = (rows.outcome - regressors @ fit.coefficients)[:, None] * (
            with_constant(rows.conditioning) @ sensitivity.T
        )
        values[:, 0] += regressors[:, split:] @ others / len(sample)
        return values

    design = with_constant(grid)
    return design @ own + means @ others, design @ sample.covariance_of_sum(map(influence, sample.chunks())) @ design.T
