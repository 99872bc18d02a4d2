"""The files of a Hugging Face model, in a folder or on the hub. Nothing here imports torch."""

import json
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from unittest.mock import patch

from evtools.core.errors import InputError
from evtools.learn.weights import content_hash

# In the order in which transformers prefers them. It unpickles only tensors from the second.
_WEIGHTS = {"model.safetensors": "model*.safetensors", "pytorch_model.bin": "pytorch_model*.bin"}
_PROCESSORS = "preprocessor_config.json", "processor_config.json"
_SETTINGS = ["config.json", *_PROCESSORS, *(f"{name}.index.json" for name in _WEIGHTS)]
_LONGEST_TIMEOUT_S = 86_400


def model_folder(name: str) -> Path:
    """The hub is asked only for a model that is neither a folder nor whole in its cache."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _cached(name) or _fetched(name)
    if lacking := _lacking(folder):
        raise InputError(
            f"hf:{name}: has no {lacking}. Name a model for object detection, or a folder that "
            "save_pretrained filled for both the model and its image processor"
        )
    return folder


def model_revision(name: str) -> str:
    folder = model_folder(name)
    if not Path(name).expanduser().is_dir():
        return f"{name} {folder.name}"
    return content_hash(*model_files(folder))


def model_files(folder: Path) -> list[Path]:
    return [*(path for file in _SETTINGS if (path := folder / file).exists()), *_weights(folder)]


def _cached(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):
        if isinstance(config := try_to_load_from_cache(name, "config.json"), str):
            return None if _lacking(Path(config).parent) else Path(config).parent
    return None


def _fetched(name: str) -> Path:
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    bars = nullcontext() if sys.stderr.isatty() else disable_progress_bars()
    # Its sockets fail on a timeout of some weeks, which is how users say "never".
    timeout_s = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_TIMEOUT_S)
    settings = patch.multiple(
        constants, HF_HUB_DISABLE_TELEMETRY=True, HF_HUB_ETAG_TIMEOUT=timeout_s
    )
    try:
        with bars, settings:
            for pattern in _WEIGHTS.values():
                folder = Path(snapshot_download(name, allow_patterns=[*_SETTINGS, pattern]))
                if _weights(folder):
                    break
    except Exception as error:
        raise InputError(
            f"hf:{name}: is no folder, and cannot be fetched from the Hugging Face hub "
            f"({type(error).__name__}). Check the name and the connection, run `hf auth login` "
            "if the model is private, or give hf:FOLDER"
        ) from error
    return folder


def _lacking(folder: Path) -> str | None:
    if not (folder / "config.json").exists():
        return "config.json"
    if not any((folder / name).exists() for name in _PROCESSORS):
        return _PROCESSORS[0]
    return None if _weights(folder) else " or ".join(_WEIGHTS)


def _weights(folder: Path) -> list[Path]:
    """The one file, or else every shard, or else nothing."""
    for name in _WEIGHTS:
        if (folder / name).exists():
            return [folder / name]
        with suppress(OSError, ValueError, KeyError):
            shards = json.loads((folder / f"{name}.index.json").read_bytes())["weight_map"]
            if all((folder / shard).exists() for shard in shards.values()):
                return sorted({folder / shard for shard in shards.values()})
    return []
