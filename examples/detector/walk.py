"""From a video or a DAVIS recording to an event detector, with no labels made by hand.

With no input, it generates a video, and a frame detector to stand in for a pretrained one.
"""

import argparse
import os
from pathlib import Path
from shlex import quote

from commands import run
from shapes import FPS, write_video

import evtools

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("input", nargs="?", type=Path, help="a video, or events with frames")
parser.add_argument("--teacher", help="an ultralytics checkpoint, such as yolo11n.pt")
parser.add_argument("--classes", help="keep only these, such as person,car")
parser.add_argument("--steps", type=int, help="of each training (default: the recipes', or 600)")
parser.add_argument("--shots", type=int, default=60, help="in the generated video")
parser.add_argument("-o", "--output", type=Path, default=Path("demo/detector"))
arguments = parser.parse_args()
if bool(arguments.input) != bool(arguments.teacher):
    parser.error("give an input and --teacher together, or neither")


def whole(name):
    """Official weights go by their name alone."""
    return quote(str(Path(name).absolute() if Path(name).exists() else name))


architecture = whole(Path(__file__).with_name("tiny.yaml"))
source, teacher = whole(arguments.input or "video.npy"), whole(arguments.teacher or "teacher.pt")
steps = arguments.steps or (None if arguments.input else 600)
length = f" --steps {steps}" if steps else ""
classes = f" --classes {quote(arguments.classes)}" if arguments.classes else ""
has_events = False
if arguments.input:
    try:
        with evtools.open(arguments.input) as recording:
            has_events = next(recording.events(), None) is not None
    except evtools.EvtoolsError as error:
        parser.exit(1, f"Error: {error}\n")
arguments.output.mkdir(parents=True, exist_ok=True)
os.chdir(arguments.output)

if not arguments.input:
    source, teacher = f"video.npy --fps {FPS}", "teacher.pt"
    write_video(Path("video.npy"), arguments.shots, seed=0)
    write_video(Path("others.npy"), arguments.shots, seed=1)
    run(
        f"detect train others.npy --fps {FPS} --labels others.json --input frames --model "
        f"{architecture} --image-size 160 --crop 96{length} -o teacher/ -f"
    )
    run("detect export teacher/ -o teacher.pt -f")

run(f"{'pack' if has_events else 'simulate'} {source} -o recording.h5 -f")
run(f"pseudolabel recording.h5 -d {teacher} --conf 0.5{classes} -o labelled.h5 -f")

# The last fifth is kept for the score, after a gap that no window spans.
with evtools.open("labelled.h5") as recording:
    times = recording.frame_times()
test_us = times[len(times) * 4 // 5]
run(f"pack labelled.h5 --end @{test_us - min(500_000, (test_us - times[0]) // 4)}us -o train.h5 -f")
run(f"pack labelled.h5 --start @{test_us}us -o test.h5 -f")

# The generated sensor is so small that the usual 25,000 events would span several shots.
crop, grid = ("", "") if arguments.input else (" --crop 96", " --duration 80ms --bins 3")
run(f"graft train train.h5 --val test.h5 --teacher {teacher}{grid}{crop}{length} -o graft/ -f")
run(f"detect train train.h5 --val test.h5 --model graft/{crop}{length} -o tuned/ -f")
run("detect run tuned/ test.h5 -o predicted.json -f")
run("eval predicted.json test.h5")
run("detect run tuned/ test.h5 -o boxes.mp4 -f")
print(f"\nSee {arguments.output / 'boxes.mp4'}")
