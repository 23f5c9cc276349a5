"""NMMR's kernel for images. As for tables, its moments come from the reduced form."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.data.scaling import ImageSummary
from nmmr.kernels.gaussian import median_distance, nystrom
from nmmr.kernels.ridge import ridge
from nmmr.networks.images import TwoTowers, product_network, second_tower
from nmmr.regression.whitening import whiten
from nmmr.settings import settings
from nmmr.training.descent import Descent, squared_error
from nmmr.training.learner import Schedule
from nmmr.training.stacking import train


def _unit(columns: Tensor) -> Tensor:
    return columns / columns.square().mean(0).sqrt().max().clamp(min=1e-9)


@settings
class ImageKernel:
    components: PositiveInt
    """Of the treatment image, which join Z in the reduced form's second tower."""
    landmarks: PositiveInt
    bandwidth: PositiveFloat
    ridge: PositiveFloat
    nugget: NonNegativeFloat
    """These four are as for tables."""
    restraint: NonNegativeFloat
    """With instruments, the cost of any part of h that they do not predict, in multiples of chance's reward for it."""

    def gaussian(self, points: Tensor, count: int) -> Tensor:
        points = points.double()
        return nystrom(points, count, self.bandwidth * median_distance(points))(points).float()

    def fit(self, sample: Sample, schedule: Schedule) -> tuple[Tensor, Tensor]:
        """The whitened features at each row, and the row's precision."""
        z = sample.instruments.float()
        if sample.proximal:
            raw, weights = self.from_reduced_form(sample, z, schedule)
        else:
            raw = with_constant(torch.cat([z, self.gaussian(z, self.landmarks)], 1))
            weights = torch.ones_like(z[:, 0])
        return whiten(raw, self.ridge, weights), weights

    def from_reduced_form(self, sample: Sample, z: Tensor, schedule: Schedule) -> tuple[Tensor, Tensor]:
        """Regress the outcome on a product of a tower on the treatment and one on Z and the treatment's components.

        The moments are that fit's directions of change, and the first tower times what is known of the outcome proxy.
        """
        towers = product_network(sample, "index").to(sample.device)
        outcome = sample.outcome.float()
        pixels, proxies = towers.inputs(sample)
        summary = ImageSummary.fit(sample.treatment, 8, self.components, spread=self.components**0.5 / 2)
        known = torch.cat([z, summary(sample.treatment).float()], 1)
        network = TwoTowers([], towers.treatment, second_tower(known.shape[1], 1).to(sample.device), None)
        train(Descent(network, squared_error, (outcome, pixels, known), schedule), sample.device)

        with torch.enable_grad():
            first = network.treatment(pixels.requires_grad_())
            steepness = torch.autograd.grad(first.sum(), pixels)[0].flatten(1)
        with torch.no_grad():
            second = network.proxy(known)
            flat = pixels.flatten(1)
            fitted = network(pixels, known)
            first = _unit(first)
            slope = _unit(steepness @ _unit(steepness.mean(0)[:, None]))
            given = with_constant(torch.cat([z, flat, network.proxy[:2](known)], 1))  # type: ignore[index]
            expected = _unit(given @ ridge(given, proxies, self.ridge))
            turning = torch.cat([self.gaussian(first, self.landmarks // 6), slope * flat], 1)
            scaling = torch.cat([z, second, expected, self.gaussian(expected, self.landmarks // 3)], 1)
            sizes = with_constant(torch.cat([fitted[:, None], first], 1).square())
            squares = (outcome - fitted).square()
            weights = 1 / ((sizes @ ridge(sizes, squares, 1e-3)).clamp(min=0) / squares.mean() + 0.25)
            return with_constant(torch.cat([second * turning, first * scaling], 1)), weights / weights.mean()
