"""The closed form on which intervals and checks rest, whichever flexible method gave the estimate."""

from functools import cache

from nmmr.configs import named
from nmmr.methods.kernel_bridge.method import KernelBridge


@cache
def yardstick() -> KernelBridge:
    return named("method", "kernel_bridge")
