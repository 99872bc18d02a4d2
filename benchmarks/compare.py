"""Time evtools beside its peers, check its output, and print a table. See docs/speed.md."""

import argparse
import pkgutil
from pathlib import Path
from types import SimpleNamespace

from streams import CameraEvt3, Stream
from timing import print_heading

HERE = Path(__file__).parent
# Each part is a function in one of these modules.
PARTS = {
    **dict.fromkeys(
        ["kernel", "decode", "voxelize", "pack", "render", "start", "small"], "tensors"
    ),
    **{name: name for name in ["camera_formats", "older_formats", "ecf", "bags", "containers"]},
    **{name: name for name in ["filters", "pipes", "memory", "simulate", "warping", "align"]},
    **{name: name for name in ["detectors", "ensemble", "labels", "scoring", "pairs", "gpu"]},
    **dict.fromkeys(["recipes", "grafts"], "grafting"),
    **dict.fromkeys(["routes", "faces", "bands", "loading", "detecting"], "training"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(PARTS)} (default: all)")
    parser.add_argument("--recordings", type=Path, default=HERE / "../../shared/recordings")
    parser.add_argument("--media", type=Path, default=HERE / "../../shared/media")
    parser.add_argument("--models", type=Path, default=HERE / "../../shared/models")
    parser.add_argument("--events", type=int, default=100_000_000, help="a long stream's length")
    parser.add_argument("--work", type=Path, default=HERE / ".work")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is named {min(unknown)}")
    streams = {
        "dense": (Stream, "evt2/gen3_spinner.raw", (640, 480)),
        "sparse": (CameraEvt3, "evt3/imx636_evk4.raw", (1280, 720)),
        "davis": (Stream, "aedat4/davis346_robot_arm.aedat4", (346, 260)),
        "street": (Stream, "aedat4/davis346_street.aedat4", (346, 260)),
    }
    data = SimpleNamespace(
        n_events=arguments.events,
        recordings=arguments.recordings,
        media=arguments.media,
        models=arguments.models,
        work=arguments.work,
    )
    for name, (kind, file, size) in streams.items():
        if not (source := arguments.recordings / file).exists():
            parser.error(f"{source} is missing. docs/speed.md says where the recordings are from")
        setattr(data, name, kind(f"{name} {size[0]}x{size[1]}", source, size, data.work))
    data.work.mkdir(exist_ok=True)
    print_heading()
    for name in arguments.parts or PARTS:
        pkgutil.resolve_name(f"{PARTS[name]}:{name}")(data)


if __name__ == "__main__":
    main()
