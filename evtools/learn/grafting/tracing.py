"""Watching a network as it runs, which tells its order better than its list of modules does."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from difflib import get_close_matches
from typing import Any

import torch
from torch import Tensor, nn

from evtools.core.errors import SettingsError


class _ReachedError(Exception):
    """Ends a forward pass at the last features that are wanted."""


def tapped(network: nn.Module, pixels: Tensor, *names: str) -> list[Tensor]:
    """The outputs of these modules, in the order in which they run. Nothing later is computed."""
    features: list[Tensor] = []

    def keep(module: nn.Module, inputs: Any, output: Tensor) -> None:
        if len(features) == len(names) - 1:
            features.append(output)
            raise _ReachedError
        # A copy, as the next module may work in place.
        features.append(output.clone())

    with suppress(_ReachedError):
        _run_with(network, pixels, dict.fromkeys(names, keep))
    return features


def calls(network: nn.Module, example: Tensor) -> list[tuple[str, torch.Size | None]]:
    """Each call of a module, in the order in which they end, with the shape of its tensor."""
    seen: list[tuple[str, torch.Size | None]] = []

    def watcher(name: str) -> Callable[..., None]:
        return lambda module, inputs, output: seen.append((name, getattr(output, "shape", None)))

    with torch.no_grad():
        _run_with(network, example, {name: watcher(name) for name, _ in network.named_modules()})
    return seen


def front_modules(network: nn.Module, example: Tensor, front: str, middle: str) -> list[str]:
    """The largest modules that have run when `front` has, once both ends are known to be sound."""
    seen = calls(network, example)
    order = [name for name, _ in seen]
    for role, name in ("front", front), ("middle", middle):
        if name not in order[:-1]:
            like = ", ".join(get_close_matches(name, dict.fromkeys(order[:-1]), 5, 0.0))
            raise SettingsError(
                f"the {role} cannot end at {name!r}: no such module runs. Try {like}"
            )
        if order.count(name) > 1 or len(seen[order.index(name)][1] or ()) < 2:
            raise SettingsError(
                f"the {role} cannot end at {name}, which must run once and give one tensor"
            )
    end = order.index(front) + 1
    if order.index(middle) < end:
        raise SettingsError(
            f"the middle must end after the front, and {middle} is not after {front}"
        )
    early = dict.fromkeys(order[:end])
    for name in early.keys() & order[end:]:
        if network.get_submodule(name).state_dict():
            raise SettingsError(f"{name} runs both before and after {front}. End the front earlier")
    if _is_bypassed(network, example, front):
        raise SettingsError(
            f"the front cannot end at {front}, as later layers also read features from before it. "
            "End it no later than the first layer that the neck reads"
        )
    return [name for name in early if not any(name.startswith(f"{other}.") for other in early)]


def _is_bypassed(network: nn.Module, example: Tensor, front: str) -> bool:
    """Whether the output still depends on the input, with the front's features cut off."""
    with torch.enable_grad():
        hooks = {front: lambda module, inputs, output: output.detach()}
        output = _run_with(network, example.clone().requires_grad_().clone(), hooks)
    return any(tensor.requires_grad for tensor in _tensors(output))


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(each)


def _run_with(network: nn.Module, pixels: Tensor, hooks: Mapping[str, Callable[..., Any]]) -> Any:
    with ExitStack() as resources:
        for name, hook in hooks.items():
            resources.enter_context(network.get_submodule(name).register_forward_hook(hook))
        return network(pixels)
