"""The optional libraries of networks, and how to get them."""

from importlib import metadata

from evtools.core.errors import EvtoolsError

_LEARN = 'Run `pip install ".[learn]"` in evtools\' folder'
# It pins an old torch, and runs on a current one.
_FIXES = {"facenet-pytorch": "Run `pip install --no-deps facenet-pytorch`"}


def require(user: str, *packages: str) -> str:
    """The last package's name and version, once all are known to be there. Nothing is imported."""
    versions, fixes = {}, {}
    for package in packages:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            fixes[package] = _FIXES.get(package, _LEARN)
    if fixes:
        raise EvtoolsError(
            f"{user} needs {', '.join(fixes)}, which this Python lacks. "
            + ". ".join(dict.fromkeys(fixes.values()))
        )
    return f"{packages[-1]} {versions[packages[-1]]}"
