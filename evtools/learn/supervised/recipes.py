"""The ways to train a detector. Nothing here imports torch."""

from dataclasses import dataclass, replace

from evtools.core.choices import DetectorRecipeName, check_choice
from evtools.learn.schedule import Schedule
from evtools.learn.supervised.augmentation import Augmentation


@dataclass(frozen=True)
class DetectorRecipe:
    """`model` serves where none is named. With no `image_size`, that is fitted to the sensor.

    guidance: the weight of matching a pretrained model's features for the frames.
    later_rate: the share of the rate for a pretrained model's layers after its front.
    adds_context: busy recordings get a second voxel grid.
    """

    schedule: Schedule
    augmentation: Augmentation
    model: str | None
    image_size: int | None = None
    guidance: float = 0.0
    later_rate: float = 1.0
    adds_context: bool = False

    @staticmethod
    def named(
        name: DetectorRecipeName, on_gpu: bool = False, is_tuning: bool = False
    ) -> DetectorRecipe:
        """The default is longer on a GPU, and gentler on a run that knows its input already."""
        check_choice("--recipe", name, DetectorRecipeName)
        recipe = _RECIPES[name]
        if name != "default":
            return recipe
        schedule = _ON_GPU if on_gpu else _ON_CPU
        if not is_tuning:
            return replace(recipe, schedule=schedule)
        gentle = replace(schedule, epochs=schedule.epochs // 4, learning_rate=1e-3)
        return replace(recipe, schedule=gentle, augmentation=Augmentation(flip=False, zoom=0))


_ON_CPU = Schedule(40, 8, 6e-3, "muon", cosine=True, max_steps=6_000, min_steps=600)
_ON_GPU = replace(_ON_CPU, epochs=200, batch_size=32, max_steps=40_000, min_steps=2_000)
# Section 3.2 of the supplement. It gives no range for the rotations and the crops.
_MS_EVS = DetectorRecipe(
    Schedule(300, 32, 0.01, "sgd", epoch_size=2_000, restart_epochs=11),
    Augmentation((346, 346), zoom=0.5, degrees=15, focus=0),
    "resnet18",
    346,
)
_RECIPES = {
    "default": DetectorRecipe(
        _ON_CPU, Augmentation(), "yolo11n.yaml", guidance=10, later_rate=0.3, adds_context=True
    ),
    "ms-evs": _MS_EVS,
    "ms-evs-finetune": DetectorRecipe(
        replace(_MS_EVS.schedule, learning_rate=0.001),
        replace(_MS_EVS.augmentation, crop=(393, 256)),
        None,
        393,
    ),
}
