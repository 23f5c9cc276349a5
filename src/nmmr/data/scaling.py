"""Put a sample in units that do not depend on how its columns were coded."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from nmmr.data.profiles import Transform, profiles
from nmmr.data.sample import Sample


def standardiser(columns: Tensor, outcome: Tensor) -> Transform:
    """Mean 0 and variance 1, with the sign and order of columns set by their correlation with the outcome.

    Units, origin, direction and column order then leave no trace, even in a network's random start.
    """
    if not columns.shape[1]:
        return lambda values: values
    mean, spread = columns.mean(0), columns.std(0)
    spread = spread.where(spread > 0, 1)
    association = outcome @ (columns - mean) / spread
    factor = torch.where(association < 0, -1, 1) / spread
    order = association.abs().argsort(descending=True, stable=True)
    return lambda values: ((values - mean) * factor)[:, order]


def bulk_spread(columns: Tensor) -> Tensor:
    """Each column's spread, from the median of its non-zero distances to the median: 1 for a standard normal."""
    columns = columns[:: len(columns) // 20_000 + 1]
    distances = (columns - columns.quantile(0.5, dim=0)).abs()
    return distances.where(distances > 0, torch.nan).nanquantile(0.5, dim=0).nan_to_num(1) / 0.6745


def normal_scores(column: Tensor) -> Transform:
    """A rising, piecewise linear map under which the column is roughly standard normal."""
    scores = torch.linspace(-2.5, 2.5, 21).to(column)
    knots, tie = column.quantile(torch.special.ndtr(scores)).unique(return_inverse=True)
    scores = scores.new_zeros(len(knots)).scatter_reduce(0, tie, scores, "mean", include_self=False)

    def at(values: Tensor) -> Tensor:
        right = torch.searchsorted(knots, values.contiguous()).clamp(1, len(knots) - 1)
        share = (values - knots[right - 1]) / (knots[right] - knots[right - 1])
        return scores[right - 1].lerp(scores[right], share.clamp(0, 1))

    return at if len(knots) > 1 else torch.zeros_like


def with_ranks(standardise: Transform, columns: Tensor) -> Transform:
    """Follow the standardised columns with the normal scores of those whose tails dwarf their bulk.

    In standard deviations such a bulk is a single point to a kernel or a network.
    """
    scaled = standardise(columns)
    heavy = (bulk_spread(scaled) < 0.5).nonzero()[:, 0].tolist() if scaled.shape[1] else []
    return with_companions(standardise, {index: normal_scores(scaled[:, index]) for index in heavy})


def with_companions(standardise: Transform, maps: dict[int, Transform]) -> Transform:
    """Follow the standardised columns with a function of each that `maps` names."""

    def transform(values: Tensor) -> Tensor:
        values = standardise(values)
        return torch.cat([values, *(at(values[:, index])[:, None] for index, at in maps.items())], 1)

    return transform if maps else standardise


def block_means(images: Tensor, side: int) -> Tensor:
    """Shrink images to `side` by `side`."""
    return avg_pool2d(images[:, None], images.shape[-1] // side)[:, 0]


def image_summary(images: Tensor, side: int, components: int) -> Transform:
    """The leading principal components of block means, with a total variance of 1."""
    pooled = lambda values: block_means(values, side).flatten(1).double()
    blocks = pooled(images)
    mean = blocks.mean(0)
    variances, axes = torch.linalg.eigh(blocks.T.cov())
    axes = axes[:, -components:] / variances[-components:].sum().sqrt()
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    return lambda values: (pooled(values) - mean) @ axes


@dataclass(frozen=True)
class Scaler:
    """The scaling learnt from one sample, to apply to it and to new rows."""

    transforms: dict[str, Transform]
    centre: Tensor
    spread: Tensor

    @classmethod
    def fit(cls, sample: Sample, *, pixels: bool = False, ranks: bool = False) -> "Scaler":
        """Standardise every column. Images become a short summary, or stay as they are with `pixels`.

        With pixels the outcome is not centred, as that would break a product of image features.
        With `ranks`, heavy-tailed columns and covariates with a narrow effect gain a companion.
        """
        deviation = sample.outcome - sample.outcome.mean()
        spread = deviation.std()
        spread = spread.where(spread > 0, 1)
        spread = spread.where((deviation / spread).pow(3).sum() >= 0, -spread)
        transforms = {
            role: standardiser(values, deviation / spread)
            for role in ("treatment", "instruments", "proxies", "covariates")
            if (values := getattr(sample, role)).ndim == 2
        }
        if ranks:
            transforms = {role: with_ranks(scale, getattr(sample, role)) for role, scale in transforms.items()}
        if ranks and not sample.has_images:
            narrow = profiles(cls(transforms, sample.outcome.mean(), spread)(sample))
            transforms["covariates"] = with_companions(transforms["covariates"], narrow)
        if sample.has_images and pixels:
            return cls(transforms, torch.zeros_like(spread), spread.abs())
        if sample.has_images:
            transforms["treatment"] = image_summary(sample.treatment, 8, 64)
            transforms["proxies"] = image_summary(sample.proxies, 16, 16)
        return cls(transforms, sample.outcome.mean(), spread)

    def __call__(self, sample: Sample) -> Sample:
        scaled = {role: transform(getattr(sample, role)) for role, transform in self.transforms.items()}
        return replace(sample, outcome=(sample.outcome - self.centre) / self.spread, **scaled)

    def treatment(self, values: Tensor) -> Tensor:
        return self.transforms["treatment"](values) if "treatment" in self.transforms else values

    def restore(self, outcome: Tensor) -> Tensor:
        return outcome * self.spread + self.centre
