"""The kernel bridge: the V loss, minimised in closed form over a sum of kernels."""

from dataclasses import replace

import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch.nn.functional import pad

from nmmr.data.sample import Sample
from nmmr.kernels.blocks import Block, Combination
from nmmr.methods.base import Bridge, Method
from nmmr.methods.kernel_bridge.dictionary import Dictionary
from nmmr.methods.kernel_bridge.shapes import Shapes, has_shape
from nmmr.methods.kernel_bridge.u_step import UStep
from nmmr.regression.evidence import Evidence, Posterior
from nmmr.regression.moments import Moments
from nmmr.regression.projection import project
from nmmr.regression.relevance import PILOT_ROWS, Relevance
from nmmr.regression.whitening import precision
from nmmr.settings import settings


@settings
class KernelBridge(Method):
    debias: bool
    least_identified: PositiveFloat
    """About the sampling error of a direction's identified share: the U step does not invert smaller shares."""
    relevance: Relevance
    moments: Moments
    evidence: Evidence
    dictionary: Dictionary
    shapes: Shapes | None

    def posterior(self, sample: Sample, weights: Tensor) -> tuple[list[Block], Posterior]:
        """Two-step GMM: a first fit to a pilot gives the weights with which all rows are then projected."""
        pilot = sample.subsample(PILOT_ROWS)
        ridge = self.moments.ridge
        blocks = self.dictionary.blocks(pilot, weights)
        moments = self.moments.features(pilot, weights)
        first = self.evidence.maximise(project(pilot, pilot, blocks, moments, ridge=ridge), rounds=9)
        residual = first.projection.residual(first.coefficients)
        design = first.projection.pilot_design
        efficient = precision(moments(pilot), residual)
        second = project(sample, pilot, blocks, moments, ridge=ridge, precision=efficient, pilot_design=design)
        if pilot.clusters is not None:
            effect = pilot.design_effect(first.projection.moments(pilot) * residual[:, None])
            # Clusters are thinner in the pilot than in the sample, and the excess variance grows with their size.
            second = replace(second, dependence=1 + (effect - 1) * len(sample) / len(pilot))
        return blocks, self.evidence.maximise(second)

    def solve(self, sample: Sample) -> Bridge:
        blocks, posterior = self.posterior(sample, self.relevance.weights(sample))
        data = posterior.projection
        coefficients = posterior.coefficients
        if self.shapes and has_shape(pilot := data.pilot):
            block, odds = self.shapes.bends(pilot)
            bends = sum((data.moments(rows).T @ block(rows) for rows in sample.chunks(4096)), torch.zeros(()))
            blocks = [*blocks, block]
            coefficients = self.shapes.average(posterior, self.dictionary.treatment_widths(pilot), bends, odds)
        if self.debias:
            step = UStep(posterior, self.least_identified).coefficients - posterior.coefficients
            coefficients = coefficients + pad(step, (0, len(coefficients) - len(step)))
        return Bridge(Combination(blocks, coefficients))
