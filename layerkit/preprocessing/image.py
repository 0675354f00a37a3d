"""The image functions of `utils`."""

from layerkit import legacy
from layerkit.utils import array_to_img, img_to_array, load_img, save_img
from layerkit.utils.images import smart_resize

__all__ = ["array_to_img", "img_to_array", "load_img", "save_img", "smart_resize"]

__getattr__ = legacy.hook(__name__)
