"""Put one table's questions to `inference`, by the method and by the simpler estimators that it is compared with."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from nmmr.analysis.curve import Curve
from nmmr.analysis.follow_up import arm_codes
from nmmr.analysis.modification import Modifier
from nmmr.analysis.question import Asked, Question, shares
from nmmr.analysis.request import Request
from nmmr.data.sample import Sample
from nmmr.data.scaling import Scaler
from nmmr.errors import DataError
from nmmr.inference.additive_hazard import hazard_levels
from nmmr.inference.basis import Basis, Product
from nmmr.inference.dictionary import Layout
from nmmr.inference.estimands import Along, Estimand, Levels, evaluate
from nmmr.inference.recipe import Problem
from nmmr.inference.repeats import Estimates
from nmmr.inference.strength import traces_a_curve
from nmmr.inference.uncertainty import Uncertainty
from nmmr.kernels.blocks import Block
from nmmr.methods.base import Bridge
from nmmr.methods.two_sls import TwoStageLeastSquares
from nmmr.tables.table import Table


def posed(table: Table) -> Sample:
    """With a single proxy, the untreated rows' outcome is their Z (Park, Richardson and Tchetgen Tchetgen 2024)."""
    sample = table.sample
    if not table.single_proxy:
        return sample
    untreated = sample.among == 0
    centred = sample.outcome - sample.outcome[untreated].mean()
    if not centred[untreated].any():
        raise DataError("A single proxy needs an outcome that varies among the untreated rows.")
    return replace(sample, instruments=(centred * untreated)[:, None])


@dataclass(frozen=True)
class Answer:
    """The method's own. For one without intervals, `estimates` are those of 2SLS, which the checks of the data use."""

    curves: list[Curve]
    estimates: Estimates
    along: Estimates | None
    bridge: Bridge | None = None
    """The h of a method that is neither cross-fitted nor 2SLS."""


class Estimation:
    def __init__(self, table: Table, asked: list[Asked], request: Request) -> None:
        self.table = table
        self.request = request
        self.inference = request.inference
        self.raw = posed(table).to(request.device)
        self.scaler = Scaler.fit(self.raw)
        self.sample = self.scaler(self.raw)
        bounds = None if request.for_hazard else table.bounds
        self.questions = [Question(each, self.scaler, self.raw, self.sample, bounds) for each in asked]
        names = self.sample.names_of("covariates")
        self.layout = Layout([index for index, name in enumerate(names) if name not in table.linear])

    def estimands(self, *, linear: bool) -> list[Estimand]:
        return [each for question in self.questions for each in question.estimands(linear=linear)]

    def curves(self, values: Tensor, uncertainty: Uncertainty | None, *, linear: bool) -> list[Curve]:
        parts = zip(self.questions, shares(self.questions, linear=linear), strict=True)
        return [each.curve(values[at], uncertainty and uncertainty.part(at), linear=linear) for each, at in parts]

    def lines(self, found: Estimates) -> list[Curve]:
        return self.curves(found.values, found.uncertainty, linear=True)

    def linear(self, sample: Sample, basis: Basis | None = None) -> Estimates:
        found = self.inference.linear(sample, self.estimands(linear=True), basis)
        return self.as_hazards(found) if self.request.for_hazard else found

    def as_hazards(self, found: Estimates) -> Estimates:
        """In place of each level of a linear fit, the events per unit of time had everyone received that value."""
        follow_up = self.table.follow_up
        assert follow_up is not None and follow_up.events is not None
        sample = found.source.span.sample
        time = follow_up.values.clamp(max=follow_up.horizon or torch.inf)
        time, seen, arms = (part.to(sample.device) for part in (time, follow_up.events, arm_codes(self.table)))
        levels = [each for each in found.source.plug_in.estimands if isinstance(each, Levels)]
        values, influence = hazard_levels(sample, time, seen, arms, levels)
        covariance = sample.covariance_of_sum([influence / self.scaler.spread]).tolist()
        critical = found.uncertainty.critical
        reach = found.uncertainty.reach and (critical, critical)
        uncertainty = replace(found.uncertainty, covariance=covariance, loadings=[0.0] * len(values), reach=reach)
        return replace(found, values=(values - self.scaler.centre) / self.scaler.spread, uncertainty=uncertainty)

    @cached_property
    def two_stage(self) -> Estimates:
        """A single proxy's bridge is fitted to the untreated, so the treated get their own slopes in the covariates."""
        by_arm: list[Block] = [Product(torch.clone, lambda rows: rows.covariates)]
        return self.linear(self.sample, Basis(free=by_arm) if self.table.single_proxy else None)

    @cached_property
    def comparisons(self) -> dict[str, list[Curve]]:
        sample = self.sample
        adjusted = ["proxies", "covariates", *["instruments"] * (sample.proximal and not self.table.single_proxy)]
        found = {"naive regression": self.lines(self.linear(sample.without_proxies(*adjusted)))}
        if sample.instruments.shape[1] >= sample.endogenous.shape[1] > 0:
            found["2SLS"] = self.lines(self.two_stage)
        return found

    @cached_property
    def modifier(self) -> Modifier | None:
        columns = self.table.modifiers
        if len(columns) != 1:
            return Modifier.projection(columns, self.sample.weights) if columns else None
        f = None if self.sample.proximal else self.two_stage.source.stage.strength.f[-1]
        terms = 2 if self.request.method.kind == "linear" else self.inference.spline.terms(len(self.sample), f)
        return Modifier.of(next(iter(columns.values())), self.sample.weights, terms)

    @cached_property
    def straight(self) -> bool:
        """Whether a flexible method is held to a line, as the instruments trace no curve."""
        sample = self.sample
        if self.request.method.kind != "flexible" or sample.proximal or all(each.discrete for each in self.questions):
            return False
        return not traces_a_curve(sample, self.inference.curve_level)

    def answer(self, cores: int) -> Answer:
        method = self.request.method
        sample = self.sample
        along: list[Estimand] = []
        if modifier := self.modifier:
            sample = replace(sample, modifier=modifier.at_rows.to(sample.device))
            along = [Along(each.change()[0], modifier.at_rows.shape[1]) for each in self.questions]
        if method.kind == "flexible":
            return self.flexible(sample, along, cores)

        found = self.two_stage
        modified = self.inference.linear(sample, along) if along else None
        if type(method) is TwoStageLeastSquares:
            return Answer(self.lines(found), found, modified)
        linear = method.kind == "linear"
        h = method.fit(sample, self.request.seed)
        own = evaluate(self.estimands(linear=linear), h, sample)
        if not linear:
            return Answer(self.curves(own, None, linear=False), found, modified, h)
        found = found.reporting(own)
        return Answer(self.lines(found), found, modified, h)

    def flexible(self, sample: Sample, along: list[Estimand], cores: int) -> Answer:
        request = self.request
        reported = torch.block_diag(*(torch.as_tensor(each.reported()) for each in self.questions))
        spline = bool(self.modifier and not self.modifier.discrete)
        problem = Problem(sample, self.layout, self.estimands(linear=False), reported, along, self.straight, spline)
        # A user's method may keep state, which another process would not hand back.
        can_fork = request.device.type == "cpu" and type(request.method).__module__.startswith("nmmr.")
        found, *modified = self.inference.flexible(problem, request.method, request.seed, cores if can_fork else 1)
        return Answer(self.curves(found.values, found.uncertainty, linear=False), found, next(iter(modified), None))
