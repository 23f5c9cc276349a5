"""NMMR's network under squared error: what the architecture achieves without the moment restriction."""

from pydantic import PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.errors import Unsupported
from nmmr.methods.base import Bridge, Method
from nmmr.methods.image_bridge import ImageSettings, fit_images
from nmmr.methods.kernel_bridge import pilot_weights
from nmmr.methods.least_squares import instruments_as_covariates
from nmmr.methods.nmmr import network_bridge, tabular_network
from nmmr.methods.training import Minimiser, Schedule, minibatches, train
from nmmr.settings import settings


@settings
class NaiveNet(Method):
    with_z: bool
    width: PositiveInt
    training: Schedule
    images: ImageSettings

    kind = "unadjusted"
    pixels = True

    def solve(self, sample: Sample) -> Bridge:
        if sample.has_images:
            if self.with_z:
                raise Unsupported("The image networks have no input for Z.")
            return fit_images(sample, self.images, None)
        widen = instruments_as_covariates if self.with_z else lambda rows: rows
        network = tabular_network(widen(sample), pilot_weights(widen(sample)), self.width)
        predict = lambda rows: network(widen(rows).regressors.float())
        training, held_out = sample.single().split(5)
        held_out, stream = held_out.subsample(10_000), minibatches(training, self.training.batch_size)

        def error(rows: Sample) -> Tensor:
            return (rows.outcome - predict(rows)).square().mean()

        learner = Minimiser(network, lambda: error(next(stream)), self.training, lambda: error(held_out))
        bridge = network_bridge(network, train(learner, sample.device))
        return Bridge(predict, lambda values, rows: bridge.mean_at(values, widen(rows)), bridge.history)
