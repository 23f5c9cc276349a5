"""Bridges for an image treatment and, unless there are instruments, an image proxy."""

from typing import Literal

import torch
from torch import Tensor, nn

from nmmr.data.sample import Sample
from nmmr.data.scaling import ImageSummary, block_means
from nmmr.modules import PlainModule
from nmmr.networks.mlp import mlp

Encoder = Literal["index", "mlp", "conv"]
PROXY_COMPONENTS = 16


class Pixels(PlainModule):
    """Block means, shifted and scaled, as a picture with one channel."""

    side: int
    mean: Tensor
    spread: float

    @classmethod
    def standardised(cls, images: Tensor, side: int) -> "Pixels":
        """Centred, and divided by one overall standard deviation."""
        blocks = block_means(images, side)
        return cls(side, blocks.mean(0), float((blocks - blocks.mean(0)).std()))

    def forward(self, images: Tensor) -> Tensor:
        return ((block_means(images, self.side) - self.mean) / self.spread)[:, None]


class Ones(PlainModule):
    """The second tower, where there is no proxy."""

    def forward(self, proxies: Tensor) -> Tensor:
        return proxies.new_ones(len(proxies), 1)


class TwoTowers(PlainModule):
    """h(a, w) = join(treatment tower(a), proxy tower(w)). The `prepare` steps have no weights, and run once."""

    prepare: list[nn.Module]
    treatment: nn.Module
    proxy: nn.Module
    head: nn.Module | None

    def join(self, treatment: Tensor, proxy: Tensor) -> Tensor:
        """An inner product, or the head on both codes."""
        if self.head is None:
            return (treatment * proxy).sum(1)
        return self.head(torch.cat([treatment, proxy], 1))[:, 0]

    def inputs(self, rows: Sample) -> tuple[Tensor, Tensor]:
        return self.prepare[0](rows.treatment).float(), self.prepare[1](rows.proxies).float()

    def forward(self, treatment: Tensor, proxy: Tensor) -> Tensor:
        return self.join(self.treatment(treatment), self.proxy(proxy))

    @torch.no_grad()
    def mean_at(self, values: Tensor, rows: Sample) -> Tensor:
        treatments = torch.cat([self.treatment(self.prepare[0](part).float()) for part in values.split(64)])
        proxies = torch.cat([self.proxy(self.prepare[1](part).float()) for part in rows.proxies.split(64)])
        if self.head is None:
            return (treatments * proxies.mean(0)).sum(1).double()
        return torch.stack([self.join(code.expand(len(proxies), -1), proxies).mean() for code in treatments]).double()


class OnImages(PlainModule):
    """Trained towers, as a function of rows."""

    towers: TwoTowers

    def forward(self, rows: Sample) -> Tensor:
        return self.towers(*self.towers.inputs(rows))

    def mean_at(self, values: Tensor, rows: Sample) -> Tensor:
        return self.towers.mean_at(values, rows)


def product_network(sample: Sample, encoder: Encoder) -> TwoTowers:
    """A low-rank product of treatment features and proxy features."""
    rank = 4 if encoder == "mlp" else 1
    prepare = Pixels(16, torch.zeros(()), 1.0) if encoder == "conv" else Pixels.standardised(sample.treatment, 8)
    if encoder == "index":
        index = nn.Linear(64, 1)
        index.weight.data /= 10
        tower = nn.Sequential(nn.Flatten(), index, mlp([1, 32, 1], nn.SiLU))
    elif encoder == "mlp":
        tower = nn.Sequential(nn.Flatten(), mlp([64, 64, 64, rank], nn.SiLU))
    else:
        tower = nn.Sequential(
            nn.Conv2d(1, 8, 4, 2, 1), nn.SiLU(), nn.Conv2d(8, 16, 4, 2, 1), nn.SiLU(),
            nn.Flatten(), mlp([256, 16, rank], nn.SiLU),
        )  # fmt: skip
    if not sample.proximal:
        return TwoTowers([prepare, nn.Identity()], tower, Ones(), None)
    summary = ImageSummary.fit(sample.proxies, 16, PROXY_COMPONENTS, spread=4)
    return TwoTowers([prepare, summary], tower, second_tower(PROXY_COMPONENTS, rank), None)


def second_tower(inputs: int, rank: int) -> nn.Sequential:
    """It starts near 1, so that the product starts as the first tower."""
    tower = mlp([inputs, 32, rank], nn.SiLU)
    nn.init.ones_(tower.get_parameter("2.bias"))
    return tower


def published_network(side: int) -> TwoTowers:
    """The convolutional network of Kompa et al. (2022)."""

    def tower() -> nn.Module:
        layers: list[nn.Module] = []
        for inputs, outputs in ((1, 64), (64, 128)):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU()]
            layers += [nn.Conv2d(outputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * (side // 4) ** 2, 128))

    channel = Pixels(side, torch.zeros(()), 1.0)
    return TwoTowers([channel, channel], tower(), tower(), mlp([256, 256, 64, 16, 1]))
