"""From two cameras behind a beamsplitter to one multispectral recording.

    python examples/two_cameras/walk.py [FOLDER]

The cameras are simulated, so the rig that `align` finds can be held against the truth.
"""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
from scene import SIZE, Scene, beamsplitter

import evtools

INFRARED_SIZE = (320, 240)
SECONDS, FPS = 6, 50
# The infrared camera starts late, and its clock is two hours ahead.
LATE_S, AHEAD_S = 0.7, 7_200

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo/two_cameras")
folder.mkdir(parents=True, exist_ok=True)


def run(command):
    print(f"$ evtools {command}", flush=True)
    line = [sys.executable, "-m", "evtools", *shlex.split(command), "--force"]
    subprocess.run(line, cwd=folder, check=True)


scene, view = Scene(), beamsplitter(INFRARED_SIZE)
times = np.arange(SECONDS * FPS) / FPS
np.save(folder / "visible.npy", [scene.picture(t, 0) for t in times])
np.save(folder / "infrared.npy", [scene.picture(t + LATE_S, 1, view, INFRARED_SIZE) for t in times])
np.savetxt(folder / "infrared.txt", times + LATE_S + AHEAD_S, "%.6f")

run(f"simulate visible.npy --fps {FPS} -o visible.h5")
run("simulate infrared.npy --timestamps infrared.txt -o infrared.h5")
run("align visible.h5 infrared.h5 -o rig.json --preview check.png")
run("pack visible.h5 infrared.h5 --align rig.json --band-names gray:550,ir:850 -o both.h5")
run("render both.h5 --bands gray,ir --duration 20ms --start 1s --end 3s -o both.gif")
run("voxelize both.h5 --bands gray,ir --bins 5 -o voxels.h5")

rig = evtools.read_rig(folder / "rig.json")
pixels = np.vstack([np.indices(SIZE).reshape(2, -1), np.ones(SIZE[0] * SIZE[1])])
there_and_back = rig.homography @ view @ pixels
error_px = np.hypot(*(there_and_back[:2] / there_and_back[2] - pixels[:2])).mean()
error_ms = abs(rig.time_offset_us / 1e3 + AHEAD_S * 1e3)
print(f"The rig is off by {error_px:.2f} px and {error_ms:.2f} ms. See {folder}/check.png")
