"""OpenCV, for the modules that need it. It links to libGL, which servers often lack."""

from evtools.core.errors import EvtoolsError

try:
    import cv2
except ImportError as error:
    raise EvtoolsError(
        f"OpenCV cannot be loaded ({error}). On Debian or Ubuntu, run `apt install libgl1 "
        "libglib2.0-0`. Without root, run `pip uninstall opencv-python` and then "
        "`pip install opencv-python-headless`"
    ) from error

__all__ = ["cv2"]
