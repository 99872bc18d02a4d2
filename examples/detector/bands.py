"""Compare bands on generated scenes, whose shapes show in the infrared alone."""

import argparse
import os
from pathlib import Path
from shlex import quote

from commands import run
from shapes import FPS, write_video

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=400, help="of each training")
parser.add_argument("-o", "--output", type=Path, default=Path("demo/bands"))
arguments = parser.parse_args()
architecture = quote(str(Path(__file__).absolute().with_name("tiny.yaml")))
arguments.output.mkdir(parents=True, exist_ok=True)
os.chdir(arguments.output)

write_video(Path("scene.npy"), n_shots=50, seed=0, shows_in=(0, 1))
run(f"simulate scene.npy --fps {FPS} --bands each --band-names gray:550,ir:850 -o scene.h5 -f")
run(
    "detect compare scene.h5 --labels scene.json --with gray --with ir --with gray,ir --model "
    f"{architecture} --image-size 160 --crop 96 --steps {arguments.steps} -o runs/ -f"
)
