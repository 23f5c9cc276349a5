"""What every method is and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

import torch
from torch import Tensor, nn

from nmmr.configs import named
from nmmr.data.blocks import Block
from nmmr.data.sample import CHUNK, Sample
from nmmr.data.scaling import Scaler
from nmmr.encoders.encoder import Encoders
from nmmr.errors import FitError, Unsupported
from nmmr.modules import PlainModule, load_module, save_module
from nmmr.parallel import seeded
from nmmr.regression.profiles import with_profiles
lazy from nmmr.training.stacking import together

if TYPE_CHECKING:
    from nmmr.encoders.recipe import Encoding


class Bridge(PlainModule):
    """A fitted h: a function from rows to one number each.

    If `predict` is a module, the bridge can be saved.
    """

    predict: Callable[[Sample], Tensor]
    average: Callable[[Tensor, Sample], Tensor] | None = None
    """A faster `mean_at`, for a `predict` that has none of its own."""
    history: Sequence[tuple[int, float]] = ()
    """Training steps and their losses."""

    @torch.no_grad()
    def forward(self, rows: Sample) -> Tensor:
        return torch.cat([self.predict(chunk) for chunk in rows.chunks(64 if rows.has_blocks else CHUNK // 4)]).double()

    @torch.no_grad()
    def mean_at(self, values: Tensor, rows: Sample) -> Tensor:
        """The dose-response curve: the mean of h over `rows`, with the treatment set to each value."""
        faster = self.average or getattr(self.predict, "mean_at", None)
        # Only our own modules are known to heed weights.
        if faster and (rows.weights is None or type(getattr(faster, "__self__", None)).__module__.startswith("nmmr.")):
            return faster(values, rows)
        return torch.stack([rows.at(value).mean(self) for value in values])

    def save(self, path: str | Path) -> None:
        save_module(self, Path(path))

    @staticmethod
    def load(path: str | Path) -> Bridge:
        return load_module(Path(path))


class Rescaled(PlainModule):
    """A bridge on standardised columns, in the sample's own units."""

    scaler: Scaler
    scaled: Bridge

    def forward(self, rows: Sample) -> Tensor:
        return self.scaler.restore(self.scaled(self.scaler(rows)))

    def mean_at(self, values: Tensor, rows: Sample) -> Tensor:
        return self.scaler.restore(self.scaled.mean_at(self.scaler.treatment(values), self.scaler(rows)))


class Encoded(PlainModule):
    """A bridge on the features of blocks, as a function of rows that have the blocks."""

    encoders: Encoders
    on_features: Bridge

    def forward(self, rows: Sample) -> Tensor:
        return self.on_features(self.encoders(rows))

    def mean_at(self, values: Tensor, rows: Sample) -> Tensor:
        """If the treatment is a block, the `values` are items of it."""
        for encoder in self.encoders.each:
            if encoder.role == "treatment":
                values = encoder(Block.of(values).to(rows.device))
        return self.on_features.mean_at(values, self.encoders(rows))


def self_instrumented(rows: Sample) -> Sample:
    """An unconfounded problem as an instrumental one, in which the treatment is its own instrument."""
    return replace(rows.with_roles(instruments=("treatment",)), unconfounded=False)


class SelfInstrumented(PlainModule):
    h: Bridge

    def forward(self, rows: Sample) -> Tensor:
        return self.h(self_instrumented(rows))

    def mean_at(self, values: Tensor, rows: Sample) -> Tensor:
        return self.h.mean_at(values, self_instrumented(rows))


@dataclass(frozen=True)
class CrossFit:
    fits: list[Callable[[], Bridge]]
    """For each fold, what fits h without it."""
    features: nn.Module | None = None
    """From rows and their folds to what deep networks, trained on the other folds, make of their covariates."""


class Method(ABC):
    """An estimator of h. A subclass holds its settings and implements `solve`."""

    kind: ClassVar[Literal["flexible", "linear", "unadjusted", "generative"]] = "flexible"
    """Decides the intervals. Only flexible and linear methods solve the moment restriction, and have any."""
    serves: ClassVar[frozenset[str]] = frozenset({"proxies", "instruments", "images"})
    """The last stands for every kind of block."""
    pixels: ClassVar[bool] = False
    """Whether `solve` takes images as they are, rather than an encoder's features."""
    ranks: ClassVar[bool] = True
    """Whether a column may gain a companion: normal scores for heavy tails, the fitted effect for a narrow one."""
    weighs: ClassVar[bool] = False
    """Whether `solve` heeds `Sample.weights`. A flexible method need not, as its rows are repeated in proportion."""
    stacks: ClassVar[bool] = False
    """Whether all of its training can be stacked. A study then prepares small samples on the CPU, even for a GPU."""
    heavy: ClassVar[bool] = False
    """Whether a GPU is the faster device even for one small sample."""
    accumulates: ClassVar[bool] = True
    """Whether its training can sum gradients over batches, as `trainer.accumulate_grad_batches` asks."""
    regresses: ClassVar[bool] = False
    """Whether `solve` takes an unconfounded sample. If not, it gets the treatment as its own instrument."""
    learns_features: ClassVar[bool] = False
    """Whether `cross_fit` gives `features` wherever the covariates need them."""
    score_draws: ClassVar[int] = 100_000
    """The fresh rows over which a tabular benchmark averages h."""

    @abstractmethod
    def solve(self, sample: Sample) -> Bridge:
        """Fit h to a standardised sample."""

    def scaler(self, sample: Sample) -> Scaler:
        scaler = Scaler.fit(sample, ranks=self.ranks)
        return with_profiles(scaler, sample) if self.ranks else scaler

    def own_encoding(self, given: Encoding | None) -> Encoding:
        """The encoders of a method that ignores hidden confounding must not remove it either."""
        return replace(given or named("encoding", "default"), adjusts=self.kind != "unadjusted")

    def fit(self, sample: Sample, seed: int = 0, encoding: Encoding | None = None) -> Bridge:
        """Fit h, which takes and gives the sample's own units. The `encoding` of blocks has a default."""
        if sample.unconfounded and not self.regresses:
            return Bridge(SelfInstrumented(self.fit(self_instrumented(sample), seed, encoding)))
        for needed in ["images"] * sample.has_blocks + ["proxies" if sample.proximal else "instruments"]:
            if needed not in self.serves:
                raise Unsupported(f"This method does not take {needed}; it takes {' or '.join(sorted(self.serves))}.")
        if sample.has_blocks and not self.pixels:
            encoding = self.own_encoding(encoding)
            with seeded(seed):
                encoders, table = encoding.fit(sample)
            on_features = self.fit(table, seed)
            return Bridge(Encoded(encoders, on_features), history=on_features.history)
        with seeded(seed):
            scaler = self.scaler(sample)
            scaled = self.solve(scaler(sample))
        bridge = Bridge(Rescaled(scaler, scaled), history=scaled.history)
        rows = sample[: 128 if sample.has_blocks else 2000]
        misfit = (rows.outcome - bridge(rows)).square().mean().sqrt() / scaler.spread.abs().maximum(
            sample.outcome.std()
        )
        # Two-stage least squares is rightly wild under weak instruments; its interval says so.
        if not misfit.isfinite() or (misfit > 30 and self.kind != "linear"):
            raise FitError(f"Training diverged: the residuals are {misfit:.3g} times the outcome's spread.")
        return bridge

    def cross_fit(self, sample: Sample, folds: Tensor, seed: int) -> CrossFit:
        """`folds` holds each row's number. A method may do here what its folds can share."""

        def fit(fold: int) -> Bridge:
            return self.fit(sample[folds != fold], seed)

        return CrossFit([partial(fit, fold) for fold in folds.unique().tolist()])

    def together(self, fits: Sequence[Callable[[], Bridge]]) -> list[Bridge]:
        """Do some of this method's fits, in one stack if they can share it."""
        if not self.stacks:
            return [fit() for fit in fits]
        bridges: dict[int, Bridge] = {}
        together(partial(lambda at: bridges.update({at: fits[at]()}), at) for at in range(len(fits)))
        return [bridges[at] for at in range(len(fits))]
