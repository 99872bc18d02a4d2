import json
import shutil
from fnmatch import fnmatch

import huggingface_hub
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from evtools.core.errors import InputError
from evtools.learn.detectors.loading import as_detector
from evtools.learn.hub import model_folder
from tests.builders.models import (
    Trap,
    assert_consistent,
    assert_same,
    blotches,
    portrait,
    write_detr,
)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_detr(tmp_path_factory.mktemp("hub") / "tiny-detr")


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "tiny-detr")


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """Stands in for the hub, where `folder` is lab/tiny, and lists the files that were fetched."""

    def snapshot_download(name, allow_patterns):
        assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
        if name != "lab/tiny":
            raise ConnectionError
        (snapshot := kept / "snapshots" / ("a" * 40)).mkdir(parents=True, exist_ok=True)
        (kept / "refs").mkdir(exist_ok=True)
        (kept / "refs/main").write_text(snapshot.name)
        for path in folder.iterdir():
            wanted = any(fnmatch(path.name, pattern) for pattern in allow_patterns)
            if wanted and not (snapshot / path.name).exists():
                shutil.copy(path, snapshot)
                fetched.append(path.name)
        return snapshot

    kept, fetched = tmp_path / "cache/models--lab--tiny", []
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(kept.parent))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    return fetched


def check_against_transformers(name, frames, min_score, image_size=None):
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    processor = AutoImageProcessor.from_pretrained(model_folder(name))
    model = AutoModelForObjectDetection.from_pretrained(model_folder(name))
    size = {"size": {"shortest_edge": image_size, "longest_edge": image_size}} if image_size else {}
    detector = as_detector(f"hf:{name}", image_size=image_size, accelerator="cpu")
    for frame, found in zip(frames, list(detector.detect(frames, min_score)), strict=True):
        with torch.no_grad():
            outputs = model(**processor(images=Image.fromarray(frame), return_tensors="pt", **size))
        [wanted] = processor.post_process_object_detection(outputs, min_score, [frame.shape[:2]])
        classes = [model.config.id2label[number] for number in wanted["labels"].tolist()]
        assert classes
        assert_same(found, wanted["boxes"].numpy(), wanted["scores"].numpy(), classes)
    return detector, found


@pytest.mark.parametrize("image_size", [None, 80])
def test_boxes_equal_those_of_transformers(folder, image_size):
    frames = [*blotches(3), *blotches(1, (40, 200)), *blotches(1, (30, 3))]
    detector, _ = check_against_transformers(str(folder), frames, 0.05, image_size)
    assert detector.name == "tiny-detr" and detector.classes() == ["cat", "dog", "owl"]


def test_detr_finds_a_person():
    try:
        model_folder("facebook/detr-resnet-50")
    except InputError:
        pytest.skip("DETR cannot be fetched")
    detector, found = check_against_transformers("facebook/detr-resnet-50", [portrait()], 0.8, 320)
    assert detector.name == "detr-resnet-50" and "person" in found.classes


def test_results_do_not_depend_on_batches_threads_or_threshold(folder, capfd):
    detector, frames = as_detector(f"hf:{folder}", threads=3, batch_size=1), blotches(5)
    middle = float(next(detector.detect(frames, 0)).scores.mean())
    assert_consistent(detector, as_detector(f"hf:{folder}", threads=1), frames, middle)
    assert capfd.readouterr() == ("", "")


def test_the_key_of_a_folder_follows_its_files(folder):
    keys = {as_detector(f"hf:{folder}").key}
    for name in "config.json", "preprocessor_config.json", "model.safetensors":
        (folder / name).write_bytes((folder / name).read_bytes() + b" ")
        keys.add(as_detector(f"hf:{folder}").key)
    assert len(keys) == 4


def test_only_the_needed_files_are_fetched_and_only_once(folder, hub, monkeypatch):
    for name in "pytorch_model.bin", "modeling.py", "training_args.bin":
        (folder / name).touch()
    assert "a" * 40 in as_detector("hf:lab/tiny").key
    assert sorted(hub) == ["config.json", "model.safetensors", "preprocessor_config.json"]
    with pytest.raises(InputError, match=r"hf:lab/other: .*cannot be fetched.*hf:FOLDER"):
        as_detector("hf:lab/other").classes()
    monkeypatch.setattr(huggingface_hub, "snapshot_download", None)
    assert as_detector("hf:lab/tiny").classes() == ["cat", "dog", "owl"]


def test_a_download_that_lacks_a_shard_goes_on(folder, hub):
    (folder / "model.safetensors").unlink()
    write_detr(folder, max_shard_size="50KB")
    shard = min(model_folder("lab/tiny").glob("model-*"))
    shard.unlink()
    assert as_detector("hf:lab/tiny").classes() and hub.count(shard.name) == 2


def test_pickled_weights_load_but_run_no_code(folder, hub, tmp_path):
    weights = load_file(folder / "model.safetensors")
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert as_detector("hf:lab/tiny").classes()
    torch.save(weights | {"extra": Trap(tmp_path / "ran")}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="cannot be loaded"):
        as_detector(f"hf:{folder}").classes()
    assert not (tmp_path / "ran").exists()


def test_a_models_own_code_does_not_run(folder, tmp_path):
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(InputError, match="with no code of its own"):
        as_detector(f"hf:{folder}").classes()
    assert not (tmp_path / "ran").exists()


def test_a_model_that_is_not_whole_is_refused(folder):
    weights = load_file(folder / "model.safetensors")
    body = {name: values.clone() for name, values in weights.items() if "bbox" not in name}
    (folder / "model.safetensors").unlink()
    save_file(body, folder / "model.safetensors")
    with pytest.raises(InputError, match="no weights for bbox_predictor"):
        as_detector(f"hf:{folder}").classes()
    (folder / "preprocessor_config.json").unlink()
    with pytest.raises(InputError, match=r"has no preprocessor_config\.json"):
        as_detector(f"hf:{folder}").classes()
