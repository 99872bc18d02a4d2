import json
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

import evtools
from evtools import Boxes, EventImage, InputError, Labels, Note, Windows
from evtools.ops.drawing import PALETTE, Pen, source_inks
from evtools.tasks.sheet import Tile, draw_sheet

SIZE = 175, 143
RED, BLUE, YELLOW, GREEN = (255, 0, 0), (0, 128, 255), (255, 255, 0), (0, 255, 0)
FRAME_TIMES = np.arange(10) * 40_000


def boxes_of(times, rows, sources="labels", **columns):
    columns = {name: np.array(values) for name, values in columns.items()}
    sources = np.resize(np.array(sources, object), len(times))
    return Boxes(np.array(times, np.int64), np.array(rows, np.float32), source=sources, **columns)


def moving(times, sources="labels"):
    """The box of the nth time has its left edge at 10 + 2n."""
    rows = [[10 + 2 * n, 40, 100, 100] for n in range(len(times))]
    return Labels.of("seq", SIZE, boxes_of(times, rows, sources))


def write_labels(path, labels):
    images = [
        {"id": t, "recording": labels.recording, "t_us": t, "width": SIZE[0], "height": SIZE[1]}
        for t in labels.times.tolist()
    ]
    annotations = [
        {"image_id": t, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for t, (x1, y1, x2, y2) in zip(
            labels.boxes.t.tolist(), labels.boxes.descriptor.tolist(), strict=True
        )
    ]
    path.write_text(json.dumps({"images": images, "annotations": annotations}))
    return path


def pictures(path):
    if path.is_dir():
        return [np.asarray(Image.open(file).convert("RGB")) for file in sorted(path.glob("*.png"))]
    with av.open(str(path)) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


def shown(path):
    """For each picture, which of `moving`'s boxes it shows."""
    edges = [np.flatnonzero((picture[70] == YELLOW).all(axis=1)) for picture in pictures(path)]
    return [(int(x[0]) - 10) // 2 if len(x) else None for x in edges]


@pytest.fixture
def frames(tmp_path):
    """A folder of frames with no times. Frame n is grey at 20n."""
    (tmp_path / "frames").mkdir()
    for n in range(10):
        Image.new("L", SIZE, 20 * n).save(tmp_path / "frames" / f"{n}.png")
    return tmp_path / "frames"


@pytest.fixture
def seq(tmp_path, frames):
    """0.4 s of events on row 5 in device 0, and the frames in device 1."""
    t = np.arange(400)
    np.savez(tmp_path / "e.npz", t=t * 1000, x=t % SIZE[0], y=t * 0 + 5, p=t % 2)
    evtools.pack([tmp_path / "e.npz", frames], tmp_path / "seq.h5", size=SIZE, fps=25)
    return tmp_path / "seq.h5"


def test_lines_lie_on_the_boxes_pixels_and_landmarks_on_theirs():
    row = [20, 30, 60, 90, 40, 50.4, *[np.nan] * 6, 500, -7]
    layer = Pen(SIZE).draw(boxes_of([0], [row]), np.array([5]))
    expected = np.zeros(SIZE[::-1], bool)
    expected[30:90, 20:60] = True
    expected[31:89, 21:59] = False
    expected[49:52, 39:42] = True
    assert np.array_equal(layer == 5, expected)


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (34, 34), (346, 260)])
def test_any_box_is_drawn_where_it_lies(size):
    random = np.random.default_rng(0)
    pen = Pen(size)
    for _ in range(100):
        x1, y1, x2, y2 = np.sort(random.uniform(-1, 2, (2, 2)) * size, axis=0).ravel()
        y, x = np.nonzero(pen.draw(boxes_of([0], [[x1, y1, x2, y2]]), np.array([5])) == 5)
        assert (len(x) > 0) == (x1 < size[0] and y1 < size[1] and x2 > 0 and y2 > 0)
        assert ((x > x1 - 2) & (x < x2 + 1) & (y > y1 - 2) & (y < y2 + 1)).all()
    odd = [[np.nan] * 4, [-np.inf, 0, np.inf, 1e30], [0.5, 0.5, 0.5, 0.5]]
    named = boxes_of([0] * 3, odd, class_name=["顔\n" * 99] * 3, score=[np.nan, 0.5, -3])
    assert Pen(size, {"a" * 999: 5}).draw(named, np.array([5] * 3)).shape == size[::-1]


def test_tags_shorten_and_never_cover_each_other():
    def tag_width(box_width, n=1):
        rows = [[20, 40, 20 + box_width, 60]] * n
        boxes = boxes_of([0] * n, rows, class_name=["person"] * n, score=[0.5] * n)
        layer = Pen(SIZE).draw(boxes, np.array([5] * n))
        return [int((layer[row] == 5).sum()) for row in (30, 69)]

    whole, score, none = (tag_width(width)[0] for width in (40, 6, 2))
    assert whole > 2 * score > none == 0
    assert tag_width(40) == [whole, 0]
    assert tag_width(40, 3)[1] > 0


def test_sources_have_the_papers_colours():
    names = ["yunet", "yolo11n", "labels", "MTCNN", "yolov8", "detr"]
    inks = source_inks(boxes_of([0] * 6, np.zeros((6, 4)), names))
    colours = {name: tuple(PALETTE[ink]) for name, ink in inks.items()}
    assert [colours[name] for name in ("MTCNN", "yolo11n", "labels")] == [RED, BLUE, YELLOW]
    assert len({*colours.values(), GREEN}) == 7
    mixed = boxes_of([0, 0], np.zeros((2, 4)), ["detr", "wider"], is_pseudo=[1, 0])
    assert tuple(PALETTE[source_inks(mixed)["wider"]]) == YELLOW


@pytest.mark.parametrize("style", ["binary", "polarity"])
@pytest.mark.parametrize(("output", "error"), [("png", 0), ("a.gif", 0), ("a.mp4", 90)])
def test_outputs_show_each_source_in_one_colour(seq, tmp_path, style, output, error):
    rows = [[20, 40, 100, 100]] * 4
    sources = ["mtcnn", "yolo", "labels", "mtcnn"]
    labels = Labels.of("seq", SIZE, boxes_of(FRAME_TIMES[1:5], rows, sources))
    evtools.render(seq, tmp_path / output, EventImage(style), Windows(at="labels"), boxes=labels)
    drawn = np.array(pictures(tmp_path / output), int)
    gaps = abs(drawn[:, 70, 20, None] - [RED, BLUE, YELLOW]).max(axis=2)
    assert gaps.argmin(axis=1).tolist() == [0, 1, 2, 0]
    # Colour video shares the colour of a thin line with its neighbours.
    assert gaps.min(axis=1).max() <= error * (1 + (style == "polarity"))
    assert drawn[:, 60:80, 40:80].max() <= error / 5


def test_the_rest_of_the_picture_is_unchanged(seq, tmp_path):
    evtools.render(seq, tmp_path / "plain")
    for threads in 1, 3:
        evtools.render(seq, tmp_path / f"t{threads}", boxes=moving(FRAME_TIMES), threads=threads)
    plain, one, three = (np.array(pictures(tmp_path / name)) for name in ("plain", "t1", "t3"))
    assert plain.any()
    assert np.array_equal(plain[:, :39], one[:, :39])
    assert np.array_equal(one, three)
    assert (one[:, -10:, 0] == YELLOW).all()


@pytest.mark.parametrize(
    ("times", "style", "windows", "expected"),
    [
        # The middles of the windows are 25 ms, 75 ms and so on.
        (FRAME_TIMES, "binary", {}, [1, 2, 3, 4, 6, 7, 8, 9]),
        ([10_000, 290_000], "binary", {}, [0, None, None, None, None, 1, 1, None]),
        ([10_000, 290_000], "binary", {"duration_us": 200_000}, [0, 1]),
        (np.arange(20) * 10_000, "binary", {"duration_us": 100_000}, [5, 15, None, None]),
        ([10_000, 290_000], "binary", {"at": "labels"}, [0, 1]),
        ([10_000, 290_000], "overlay", {"at": "labels"}, [0, 1]),
        (
            FRAME_TIMES[::2],
            "binary",
            {"at": "frames"},
            [0, None, 1, None, 2, None, 3, None, 4, None],
        ),
        (np.arange(15) * 25_000, "frames", {}, [0, 2, 3, 5, 6, 8, 10, 11, 13, 14]),
        # The frame at 40 ms is shown, and not the label nearest to 50 ms.
        (np.arange(38) * 10_000, "overlay", {"duration_us": 100_000}, [4, 16, 24, 36]),
    ],
)
@pytest.mark.filterwarnings("ignore::evtools.Note")
def test_which_labels_a_window_shows(seq, tmp_path, times, style, windows, expected):
    evtools.render(seq, tmp_path / "o", EventImage(style), Windows(**windows), boxes=moving(times))
    assert shown(tmp_path / "o") == expected


def test_labels_that_windows_seldom_or_never_meet(seq, tmp_path):
    with pytest.warns(Note, match="only 1 of 8 windows"):
        evtools.render(seq, tmp_path / "a", boxes=moving([10_000]))
    with pytest.raises(InputError, match="no window is near"):
        evtools.render(seq, tmp_path / "b", boxes=moving([9_000_000]))
    assert not (tmp_path / "b").exists()


def test_own_labels_and_those_of_another_device(run, seq, frames, tmp_path):
    labels = write_labels(tmp_path / "l.json", replace(moving(FRAME_TIMES), recording="frames"))
    run("pack", "e.npz", frames, "--size", "175x143", "--fps", 25, "--labels", labels, "-o", "l.h5")
    run("render", "--boxes", "l.h5", "--at", "labels", "--start", "@100ms", "-o", "a")
    assert shown(tmp_path / "a") == [3, 4, 5, 6, 7, 8, 9]
    run("render", "l.h5", "--device", 1, "--boxes", "--box-color", "green", "-o", "b")
    assert [tuple(pictures(tmp_path / "b")[2][70, x]) for x in (14, 50)] == [GREEN, (40, 40, 40)]


def test_labels_of_the_video_that_a_recording_came_from(run, seq, tmp_path):
    write_labels(tmp_path / "l.json", replace(moving(FRAME_TIMES), recording="clip"))
    said = run("render", seq, "--boxes", "l.json", "--at", "labels", "-o", "a").stderr
    assert "labels clip, which is taken to be" in said
    assert shown(tmp_path / "a") == list(range(10))


def test_frames_alone(run, frames, tmp_path):
    write_labels(tmp_path / "l.json", replace(moving(FRAME_TIMES), recording="frames"))
    assert not run("render", frames, "--fps", 25, "--boxes", "l.json", "-o", "a").stderr
    assert shown(tmp_path / "a") == list(range(10))
    run("render", frames, "--fps", 25, "--style", "frames", "-o", "a.npy")
    assert np.array_equal(np.load("a.npy").mean(axis=(1, 2, 3)), np.arange(10) * 20)
    assert "--style frames" in run("render", frames, "--fps", 25, "-o", "b", status=1).stderr


def test_thermal_frames_fill_the_range(run, tmp_path):
    np.save(tmp_path / "t.npy", np.tile(np.arange(7000, 7256, dtype=np.uint16), (2, 40, 1)))
    arguments = "render", "t.npy", "--fps", 9, "--axes", "TYX", "--style", "frames"
    run(*arguments, "-o", "a.npy")
    assert abs(np.load("a.npy") - np.arange(256)).max() <= 2
    run(*arguments, "--levels", "7000,7085", "-o", "b.npy")
    assert np.array_equal(np.load("b.npy")[1, 2, 0], (np.arange(256) * 3).clip(0, 255))
    image = evtools.overlay_frame(evtools.Events.empty(), (256, 40), np.load("t.npy")[0])
    assert np.array_equal(image, np.load("a.npy")[0])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--boxes -o a.h5", 2, "holds arrays"),
        ("--boxes -o a.npy", 2, "holds arrays"),
        ("--boxes -o a", 1, "holds no labels"),
        ("--boxes none.json -o a", 1, "none.json: no such file"),
        ("--box-color green -o a", 2, "goes with --boxes"),
        ("--levels 0,9 -o a", 2, "--levels goes with"),
    ],
)
def test_refusals(run, seq, arguments, status, message):
    assert message in run("render", seq, *arguments.split(), status=status).stderr


def test_labels_of_another_size_are_refused(seq, tmp_path):
    with pytest.raises(InputError, match="are for 350x286"):
        evtools.render(seq, tmp_path / "a", boxes=replace(moving([0]), size=(350, 286)))


def test_sheet_scales_boxes_with_their_pictures(tmp_path):
    picture = np.full((100, 130, 3), 90, np.uint8)
    tiles = [
        Tile("one", picture, boxes_of([0], [[10, 20, 60, 80]], "mtcnn")),
        Tile("two", picture[:, :9], Boxes.empty()),
    ]
    draw_sheet(tiles, tmp_path / "sheet.png", force=False)
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    top, left = np.argwhere((sheet == 90).all(axis=2))[0]
    red = np.argwhere((sheet[top:, left:] == RED).all(axis=2))
    assert [*red.min(axis=0), *red.max(axis=0) + 1] == [80, 40, 320, 240]
    assert (sheet[:top] == RED).all(axis=2).any()
