"""Equations 3 to 7."""

from torch import Tensor
from torch.nn.functional import mse_loss

from evtools.learn.grafting.recipes import Losses

Features = list[Tensor]
"""H and R: the outputs of the front and of the middle."""


def gram(features: Tensor) -> Tensor:
    """Equation 5, divided by B·C·H·W. The paper gives no scale, and this suits its gammas."""
    centred = features.flatten(1) - features.flatten(1).mean(dim=1, keepdim=True)
    columns = centred.view(len(features), features.shape[1], -1)
    return (columns @ columns.mT).sum(dim=0) / features.numel()


def graft_losses(grafted: Features, teacher: Features, weights: Losses) -> dict[str, Tensor]:
    """The weighted terms of equation 7 that are switched on."""
    (h, r), (true_h, true_r) = ([each.float() for each in side] for side in (grafted, teacher))
    terms = {}
    if weights.alpha:
        terms["recon"] = weights.alpha * mse_loss(h, true_h)
    if weights.beta:
        terms["eval"] = weights.beta * mse_loss(r, true_r)
    styled = (weights.gamma_h, h, true_h), (weights.gamma_r, r, true_r)
    if parts := [gamma * mse_loss(gram(ours), gram(true)) for gamma, ours, true in styled if gamma]:
        terms["style"] = sum(parts[1:], parts[0])
    return terms
