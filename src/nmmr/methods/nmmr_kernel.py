"""NMMR's kernel and controls, which come from the reduced form.

The reduced form regresses the outcome and each endogenous column on the conditioning variables. It says which
functions of those variables make strong moments, and its residuals are the controls.
"""

from collections.abc import Callable

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.kernels.gaussian import median_distance, nystrom, outer, pair_products
from nmmr.kernels.losses import LowRankKernel
from nmmr.kernels.moments import precision, whitener
from nmmr.kernels.ridge import ridge
from nmmr.kernels.screening import Screen
from nmmr.networks.architecture import Architecture
from nmmr.networks.tabular import as_inputs
from nmmr.settings import settings
from nmmr.training.evidence_fit import EvidenceFit
from nmmr.training.evidence_learner import CHUNK
from nmmr.training.stages import NewtonSchedule

Features = Callable[[slice], Tensor]

PILOT_ROWS = 12_000


@settings
class LearntKernel:
    """K = FF' + nugget. F is whitened, and each row is weighted by its precision, as in efficient GMM."""

    width: PositiveInt
    training: NewtonSchedule
    """These two are the reduced form's."""
    controls: bool
    most_squared: NonNegativeInt
    """The residuals whose squares, products and cubes are controls too."""
    efficient: bool
    landmarks: PositiveInt
    bandwidth: PositiveFloat
    """As a share of the median distance."""
    treatment_bandwidth: PositiveFloat
    ridge: PositiveFloat
    """A moment counts half when this many rows' worth of data inform it."""
    rank: NonNegativeInt
    """The most moments, beyond one for each conditioning column."""
    nugget: PositiveFloat
    """On K's diagonal: the squared error counts as much as this many rows would, or half of a smaller sample."""

    def fit(self, sample: Sample, screen: Screen, architecture: Architecture) -> tuple[LowRankKernel, list[Tensor]]:
        """The kernel on the sample's rows, and the controls: the reduced form's residuals, then their products."""
        n, dependence = len(sample), float(screen.dependence[0])
        reduced = self.reduced_form(sample, screen, architecture)
        fitted = reduced.predict(n).T
        residual = reduced.targets.T - fitted
        features, smooth = self.features(sample, screen, reduced, fitted)
        parts = [slice(start, start + CHUNK) for start in range(0, n, CHUNK)]
        controls = [residual[:, :0]] * 2
        if self.controls:
            controls = [residual[:, 1:], self.products(sample, fitted[:, 1:], residual[:, 1:], smooth, parts)]

        weights = fitted.new_ones(n)
        if self.efficient:
            pilot = slice(PILOT_ROWS)
            noise = unexplained(residual[pilot, 0].double(), torch.cat(controls, 1)[pilot].double())
            at = precision(smooth(pilot).double(), noise)
            weights = torch.cat([at(smooth(rows).double()).float() for rows in parts])
            weights /= weights.mean()

        cross = sample.outcome.new_zeros(())
        for rows in parts:
            raw = features(rows)
            cross = cross + (raw.T * weights[rows]) @ raw
        white = (
            n**0.5 * whitener(cross.double(), self.ridge * dependence)[:, -self.rank - len(reduced.inputs) :].float()
        )
        whitened = white.new_empty(n, white.shape[1])
        for rows in parts:
            whitened[rows] = (raw if len(parts) == 1 else features(rows)) @ white * weights[rows, None]
        return LowRankKernel(whitened, min(self.nugget * dependence, n / 2) * weights), controls

    def products(
        self, sample: Sample, fitted: Tensor, residual: Tensor, smooth: Features, parts: list[slice]
    ) -> Tensor:
        """Products of the endogenous columns' residuals, with mean zero given the conditioning variables."""
        few = residual[:, : self.most_squared]
        relative = few.square() / few.square().mean(0).clamp(min=1e-6)
        # The cube flattens to a line in the tails, so that no one row decides its weight.
        powers = torch.cat([pair_products(few), few * relative / (3 + 0.3 * relative)], 1)
        cross = fitted.new_zeros((), dtype=torch.double)
        for rows in parts:
            both = torch.cat([smooth(rows), powers[rows]], 1).double()
            cross = cross + both.T @ both
        size = len(cross) - powers.shape[1]
        slopes = torch.linalg.solve(cross[:size, :size] + torch.eye(size).to(cross), cross[:size, size:]).float()
        centred = powers - torch.cat([smooth(rows) @ slopes for rows in parts])
        if not sample.proximal:
            return torch.cat([residual * fitted[:, :1], centred], 1)
        mixed = [residual * sample.treatment[:, :1].float(), outer(few, fitted[:, : self.most_squared])]
        return torch.cat([*mixed, centred], 1)

    def reduced_form(self, sample: Sample, screen: Screen, architecture: Architecture) -> EvidenceFit:
        """One member for the outcome and one for each endogenous column, trained on the squared error."""
        if sample.proximal:
            given = sample.with_roles(proxies=("instruments",))
        else:
            given = sample.with_roles(treatment=("instruments",))
        inputs, targets = as_inputs(given.regressors), screen.targets.T.float()
        network, prior = architecture.build(given, screen.relevant, self.width, len(targets))
        fit = EvidenceFit(network, prior, inputs, targets, None, "v", self.training, screen.dependence)
        fit.run()
        return fit

    def features(
        self, sample: Sample, screen: Screen, reduced: EvidenceFit, fitted: Tensor
    ) -> tuple[Features, Features]:
        """From rows to their raw moment features, and to the few of those on which the noise is modelled."""
        treatment, covariates = sample.treatment.float(), sample.covariates[:, screen.relevant].float()
        exogenous = treatment if sample.proximal else treatment[:, :0]
        index = torch.cat([exogenous, fitted[:, 1:]], 1)
        spread = index.std(0).clamp(min=1e-3)
        everything = torch.cat([exogenous, sample.instruments.float(), covariates * screen.weights.float()], 1)
        lead = treatment if sample.proximal else fitted[:, 1:] / spread

        def gaussian(points: Tensor, count: int, width: float | None = None) -> Features:
            pilot = points[:PILOT_ROWS].double()
            kernel = nystrom(pilot, count, width or self.bandwidth * median_distance(pilot))
            return lambda rows: kernel(points[rows].double()).float()

        on_index, on_all = gaussian(index / spread, self.landmarks), gaussian(everything, self.landmarks)
        on_lead = gaussian(lead, 24, self.treatment_bandwidth)
        weights = reduced.network.weights.detach()[:1]
        scale = (reduced.prior.variance[0] / reduced.progress.noise[0]).sqrt().clamp(max=1)

        def smooth(rows: slice) -> Tensor:
            return torch.cat([reduced.inputs[:1, rows].T, fitted[rows], on_index(rows)], 1)

        def features(rows: slice) -> Tensor:
            tangent = reduced.network.jacobian(weights, reduced.inputs[:, rows])[0].T * scale
            products = outer(index[rows, :1], torch.cat([index[rows], covariates[rows]], 1))
            return torch.cat([smooth(rows), on_all(rows), on_lead(rows), products, tangent], 1)

        return features, smooth


def unexplained(values: Tensor, columns: Tensor) -> Tensor:
    return values - columns @ ridge(columns, values, 1.0)
