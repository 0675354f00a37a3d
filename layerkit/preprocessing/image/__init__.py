"""`ImageDataGenerator`, what it is made of, and the image functions of `utils`."""

from layerkit.preprocessing.image import transforms
from layerkit.preprocessing.image.flows import DataFrameIterator, DirectoryIterator, NumpyArrayIterator
from layerkit.preprocessing.image.generator import ImageDataGenerator
from layerkit.preprocessing.image.iterator import Iterator
from layerkit.preprocessing.image.transforms import *
from layerkit.utils import array_to_img, img_to_array, load_img, save_img
from layerkit.utils.images import smart_resize

__all__ = ["ImageDataGenerator", "Iterator", "NumpyArrayIterator", "DirectoryIterator", "DataFrameIterator"]
__all__ += ["array_to_img", "img_to_array", "load_img", "save_img", "smart_resize"]
__all__ += transforms.__all__
