"""Neural Maximum Moment Restriction (Kompa et al. 2022), with our recipe for tables.

h is the mean of a few networks. Each starts from random weights and, with r = y - h - c'b, minimises

    V = r'Kr / n^2     or     U = (r'Kr - sum K_ii r_i^2) / n(n - 1) + guard,

plus a weight penalty that the evidence chooses. K is a kernel on the conditioning variables. The controls c have
mean zero given those variables, so they take noise out of the moments and leave their solution alone.
"""

from pydantic import PositiveInt

from nmmr.data.sample import Sample
from nmmr.data.scaling import Scaler
from nmmr.kernels.losses import Statistic
from nmmr.kernels.screening import Screening
from nmmr.methods.base import Bridge, Method
from nmmr.methods.image_bridge import MomentImageSettings, fit_images
from nmmr.methods.nmmr_kernel import LearntKernel
from nmmr.networks.architecture import Architecture
from nmmr.networks.tabular import as_inputs
from nmmr.settings import settings
from nmmr.training.evidence_fit import EvidenceFit
from nmmr.training.stages import NewtonSchedule


@settings
class NMMR(Method):
    statistic: Statistic
    width: PositiveInt
    members: PositiveInt
    network: Architecture
    screening: Screening
    kernel: LearntKernel
    training: NewtonSchedule
    images: MomentImageSettings

    stacks = True
    accumulates = False

    def scaler(self, sample: Sample) -> Scaler:
        return Scaler.fit(sample, pixels=True, ranks=True)

    def solve(self, sample: Sample) -> Bridge:
        if sample.has_images:
            return fit_images(sample, self.images, self.statistic)
        sample = sample.shuffled()
        screen = self.screening.run(sample)
        kernel, controls = self.kernel.fit(sample, screen, self.network)
        counts = [columns.shape[1] for columns in controls]
        network, prior = self.network.build(sample, screen.relevant, self.width, self.members, counts)
        inputs, outcome = as_inputs(sample.regressors, *controls), sample.outcome.float()[None]
        fit = EvidenceFit(network, prior, inputs, outcome, kernel, self.statistic, self.training, screen.dependence[:1])
        return Bridge(network, history=fit.run())
