"""The correction to a fitted h, and the weights that give its effect on any estimand.

For a linear functional m, the weights a(Z, A, X) make  sum a g = m(g)  exactly for every linear g, and nearly for
smooth ones. Then  m(h) + sum a (y - h)  is free of h's linear errors, and of the others as far as they are balanced.
"""

import torch
from torch import Tensor

from nmmr.inference.span import Span


class Correction:
    """An instrumental regression of h's residual on the basis. Every matrix here is a set of variables of `span`.

    The `exact` columns are fitted first, freely, with as many `instruments`. What they leave is regressed on the
    exogenous linear columns, and on the `smooth` ones through their `predicted` values, under a ridge `penalty`.
    """

    def __init__(
        self, span: Span, exact: Tensor, instruments: Tensor, smooth: Tensor, predicted: Tensor, penalty: Tensor
    ) -> None:
        self.span, self.exact, self.instruments = span, exact, instruments
        self.inverse = torch.linalg.pinv(span.inner(instruments, exact), rtol=1e-13)
        self.regressors = span.join(span.unit_x, smooth)
        # A variable's inner products with the readers are its coefficients on the regressors.
        spread = torch.linalg.inv(span.inner(predicted, predicted) + penalty.diag())
        self.readers = span.join(span.unit_x, predicted @ spread)

    @classmethod
    def linear(cls, span: Span, exact: Tensor, instruments: Tensor) -> "Correction":
        none = span.join()
        return cls(span, exact, instruments, none, none, none[0])

    def residual(self, variables: Tensor) -> Tensor:
        """What the regression leaves."""
        rest = variables - self.exact @ self.inverse @ self.span.inner(self.instruments, variables)
        return rest - self.regressors @ self.span.inner(self.readers, rest)

    def weights(self, functionals: Tensor) -> Tensor:
        """`functionals` has a row for each estimand, which holds its value at each column of the span."""
        rough = self.readers @ (functionals @ self.regressors).T
        missed = functionals @ self.exact - self.span.inner(rough, self.exact)
        return rough + self.instruments @ (missed @ self.inverse).T
