"""Labels on their way through several commands."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import evtools
from evtools import InputError, Note, OutputError
from evtools.core.classes import ClassMap, class_key
from tests.builders.crowd import Scripted, write_numbered_frames
from tests.builders.packed import write_multispectral

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot carry")
FACES = Scripted("faces", lambda number: [(1, 1, 5, 5, 0.9, "face")], ["face"], key=None)


@pytest.fixture
def labelled(run):
    evtools.pseudolabel(write_numbered_frames("clip.npy", 4), "in/clip.h5", FACES, fps=25)
    evtools.convert_labels("in/clip.h5", "clip.json")
    return "in/clip.h5"


def boxes_of(path):
    return evtools.load_labels(path)[0].boxes


def test_labels_alone_never_replace_a_recording(labelled):
    for output in "in/", labelled:
        with pytest.raises(OutputError, match="holds a recording"):
            evtools.convert_labels("clip.json", output, force=True)
    assert evtools.info(labelled)["n_frames"] == 4
    for _ in range(2):
        evtools.convert_labels("clip.json", "alone.h5", force=True)


def test_corrected_labels_are_packed_back(labelled):
    data = json.loads(Path("clip.json").read_text())
    data["annotations"][0] |= {"bbox": [2, 2, 4, 4], "is_pseudo": 0}
    del data["annotations"][1]
    Path("clip.json").write_text(json.dumps(data))
    for source, output, n_replaced in (labelled, "a/clip.h5", 4), ("a/clip.h5", "b/clip.h5", 2):
        with pytest.warns(Note, match=f"replaced {n_replaced} of its pseudo-labels"):
            evtools.pack(source, output, labels="clip.json")
        assert boxes_of(output).descriptor[:, 0].tolist() == [2, 1, 1]


def test_labels_take_another_recordings_name_only_when_asked(labelled):
    evtools.pack("clip.npy", "other.h5", fps=25)
    with pytest.raises(InputError, match="evtools labels IN --recording REC"):
        evtools.pack("other.h5", "out.h5", labels="clip.json")
    evtools.convert_labels("clip.json", "other.json", recording="other.h5")
    evtools.pack("other.h5", "out.h5", labels="other.json")
    assert len(boxes_of("out.h5")) == 4


@pytest.mark.parametrize("to", ["yolo", "mot"])
def test_namesakes_are_found_again(run, to):
    for folder, n_frames in ("day", 3), ("night", 5):
        Path(f"in/{folder}").mkdir(parents=True)
        write_numbered_frames(f"in/{folder}/drive.npy", n_frames)
    evtools.pseudolabel("in", "out", FACES, fps=25, to=to)
    found = evtools.convert_labels("out", "all.json", recording="in", fps=25)
    assert [(each.recording, len(each.boxes)) for each in found] == [
        ("day/drive", 3),
        ("night/drive", 5),
    ]
    assert evtools.evaluate("out", "all.json")["ap50"] == pytest.approx(1)


def test_labels_come_through_a_pipe(labelled):
    command = sys.executable, "-m", "evtools", "eval", "-", labelled, "--json"
    done = subprocess.run(command, input=Path("clip.json").read_bytes(), capture_output=True)
    assert json.loads(done.stdout)["ap50"] == pytest.approx(1)


def test_export_asks_which_class_an_unnamed_one_is(labelled):
    write_multispectral("in/unnamed.h5")
    with pytest.raises(InputError, match="--rename 0=NAME"):
        evtools.export("in", "set", input="frames", bands="0", val=0)
    done = evtools.export("in", "set", input="frames", bands="0", val=0, rename="0=face")
    assert done.classes == ["face"]


@pytest.mark.parametrize(
    "table",
    [
        "x_min,y_min,x_max,y_max,class_id,class_name,frame_number\n1,2,5,6,0,face,1\n",
        ",frame,xmin,ymin,xmax,ymax,class,name\n0,1,1,2,5,6,0,face\n",
        "video,frame,left,top,width,height,class\nclip,1,2,3,4,4,face\n",
    ],
)
def test_tables_of_other_programs_keep_their_names_and_pixels(run, table):
    Path("in.csv").write_text(table)
    boxes = evtools.convert_labels("in.csv", "out.json", fps=25)[0].boxes
    assert boxes.class_name.tolist() == ["face"]
    np.testing.assert_array_equal(boxes.descriptor[0, :4], [1, 2, 5, 6])


@pytest.mark.parametrize(
    "name, text, cause",
    [
        ("a.csv", "video,frame,x1,y1,x2,y2\na,1,1,2,5,6\nb,1,1,2,5,6\n", "2 recordings"),
        ("a.csv", "frame,x,y,w,h,class\n1,0.3,0.2,0.2,0.4,face\n", "fractions"),
        (
            "a.json",
            '{"images": [{"id": 1, "file_name": "a.png"}], "annotations": '
            '[{"image_id": 1, "category_id": 1, "bbox": [0.3, 0.2, 0.2, 0.4]}]}',
            "fractions",
        ),
    ],
)
def test_labels_that_would_be_misread_are_refused(run, name, text, cause):
    Path(name).write_text(text)
    with pytest.raises(InputError, match=cause):
        evtools.convert_labels(name, "out.json", fps=25)


def test_any_class_can_be_named_and_a_sign_tells_two_apart():
    assert ClassMap("tv-monitor=screen")("TV, monitor") == "screen"
    assert class_key("-1") != class_key("1")
