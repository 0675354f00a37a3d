"""Finding the files of a data set in a folder, labelling them, and dividing them into subsets."""

import os
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from layerkit._common import checks
from layerkit._common.names import check_choice, suggest
from layerkit._common.seeds import new_seed
from layerkit._common.settings import floatx
from layerkit.data import orders
from layerkit.data.dataset import Dataset
from layerkit.distribution import ranks


class Suffixes(NamedTuple):
    read: tuple[str, ...]
    unread: tuple[str, ...] = ()  # of files that are plainly samples too


IMAGES = Suffixes(
    (
        ".png",
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".bmp",
        ".gif",
        ".tif",
        ".tiff",
        ".webp",
        ".avif",
        ".pbm",
        ".pgm",
        ".ppm",
    ),
    (".heic", ".heif", ".jxl", ".jp2", ".dcm", ".dng"),
)
SOUNDS = Suffixes((".wav",), (".mp3", ".flac", ".ogg", ".opus", ".m4a", ".aif", ".aiff"))
TEXTS = Suffixes((".txt",))


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _raise(error: OSError) -> NoReturn:
    raise error


def _files_below(folder: str, follow_links: bool) -> list[str]:
    """In Keras's order: by folder, and then by name."""
    found, lineages = [], dict[str, set[str]]()
    for root, folders, names in os.walk(folder, onerror=_raise, followlinks=follow_links):
        lineages[root] = lineage = lineages.get(os.path.dirname(root), set()) | {os.path.realpath(root)}
        # A link to a folder above would lead round in a circle.
        folders[:] = [n for n in folders if _is_shown(n) and os.path.realpath(os.path.join(root, n)) not in lineage]
        found += [(root, name) for name in names if _is_shown(name)]
    return [os.path.join(root, name) for root, name in sorted(found)]


def _samples_below(folders: list[str], suffixes: Suffixes, follow_links: bool) -> list[str]:
    """Refuses a sample in a format that is not read, unless a converted copy lies beside it."""
    found = [path for folder in folders for path in _files_below(folder, follow_links)]
    paths = [path for path in found if path.lower().endswith(suffixes.read)]
    stems = {os.path.splitext(path)[0] for path in paths}
    unread = (path for path in found if path.lower().endswith(suffixes.unread))
    if lost := [path for path in unread if os.path.splitext(path)[0] not in stems]:
        raise ValueError(
            f"{len(lost)} files such as {lost[0]!r} would be left out, since their format is not read. Convert them to"
            f" {suffixes.read[0]}, or move them away"
        )
    return paths


def _class_folders(directory: str, class_names: Sequence[str] | None) -> dict[str, list[str]]:
    """Each class's name and folders. macOS stores an accent apart from its letter, so a class may have two."""
    folders: dict[str, list[str]] = {}
    for name in sorted(os.listdir(directory)):
        if _is_shown(name) and os.path.isdir(path := os.path.join(directory, name)):
            folders.setdefault(unicodedata.normalize("NFC", name), []).append(path)
    if class_names is None:
        return dict(sorted(folders.items()))
    chosen: dict[str, list[str]] = {}
    for name in class_names:
        if (paths := folders.get(unicodedata.normalize("NFC", str(name)))) is None:
            raise ValueError(f"class_names has {name!r}, but {directory} has no such folder. {suggest(name, folders)}")
        if paths in chosen.values():
            raise ValueError(f"class_names must name each folder once, got {name!r} twice")
        chosen[name] = paths
    return chosen


def _check_empty_class(folders: list[str], suffixes: Suffixes) -> None:
    """An empty folder keeps the numbers of the other classes. One that holds other things is a mistake."""
    if others := [path for folder in folders for path in _files_below(folder, follow_links=True)]:
        raise ValueError(
            f"The folder {folders[0]!r} would be a class without samples: it holds {others[0]!r}, but no file that ends"
            f" in {', '.join(suffixes.read)}, unless behind a link. Leave it out with class_names, or pass follow_links"
        )
    warnings.warn(f"The folder {folders[0]!r} counts as a class, but has no files", stacklevel=4)


class Files(NamedTuple):
    """Paths, and their targets in the form that was asked for."""

    paths: list[str]
    targets: np.ndarray | None
    class_names: list[str] | None
    is_inferred: bool


def find_files(
    directory: Any, suffixes: Suffixes, labels: Any, label_mode: str | None, class_names: Any, follow_links: bool
) -> Files:
    directory = os.path.normpath(os.fsdecode(directory))
    if label_mode is not None:
        check_choice("label_mode", label_mode, ("int", "categorical", "binary"))
    is_inferred = isinstance(labels, str) and labels == "inferred"
    if not (is_inferred or labels is None or np.ndim(labels)):
        raise ValueError(f"labels must be 'inferred', None, or a list with a label for each file, got {labels!r:.100}")
    if class_names is not None and not (is_inferred and label_mode):
        raise ValueError("class_names names folders, so it needs labels='inferred' and a label_mode")
    names = values = None
    if is_inferred and label_mode:
        folders = _class_folders(directory, class_names)
        groups = [_samples_below(each, suffixes, follow_links) for each in folders.values()]
        paths, names = [path for group in groups for path in group], list(folders)
        values = np.repeat(np.arange(len(groups), dtype="int32"), [len(group) for group in groups])
        for each, group in zip(folders.values(), groups, strict=True):
            if paths and not group:
                _check_empty_class(each, suffixes)
    else:
        paths = _samples_below([directory], suffixes, follow_links)
        if labels is not None and label_mode:
            values = np.asarray(labels)
            if len(values) != len(paths):
                raise ValueError(
                    f"labels must have one for each of {len(paths)} files in {directory}, got {len(values)}"
                )
            names = [str(label) for label in np.unique(values)]
    if not paths:
        advice = ". Each class needs a folder of its own, unless labels=None" if is_inferred and label_mode else ""
        raise ValueError(f"Found no files ending in {', '.join(suffixes.read)} in {directory}{advice}")
    return Files(paths, None if values is None else _targets(values, label_mode, len(names or ())), names, is_inferred)


def _targets(labels: np.ndarray, label_mode: str | None, classes: int) -> np.ndarray:
    if labels.dtype.kind not in "biuf":
        raise ValueError(f"labels must be numbers, got {labels.flat[0]!r}")
    if label_mode == "int":
        return labels.astype(floatx() if labels.dtype.kind == "f" else "int32")
    if label_mode == "binary" and classes != 2:
        raise ValueError(f"label_mode='binary' needs exactly 2 classes, got {classes}")
    checks.indices("label", labels, classes)
    return (labels[..., None] if label_mode == "binary" else labels[..., None] == np.arange(classes)).astype(floatx())


class FolderDataset(Dataset):
    """What a loader of files returns."""

    def __init__(
        self, files: Files, load: Callable[[list[str]], Any], batch_size: int | None, seed: int | None
    ) -> None:
        def batch(rows: np.ndarray) -> Any:
            x = load([files.paths[row] for row in rows])
            return x if files.targets is None else (x, files.targets[rows])

        self._paths, self._samples = files.paths, Dataset._of_samples(batch, len(files.paths), None, seed)
        whole = self._samples if batch_size is None else self._samples.batch(batch_size)
        super().__init__(whole._entries, len(whole))
        self._load, self._is_batched = whole._load, whole._is_batched
        self._shuffles = () if seed is None else (orders.View(orders.Shuffle(orders.LISTED)),)
        self.class_names, self._class_folders = files.class_names, files.class_names if files.is_inferred else None

    @property
    def file_paths(self) -> list[str]:
        """In the order that `predict` has."""
        lap = orders.for_listing(self._shuffles[0]) if self._shuffles else orders.FIRST
        return [self._paths[row] for row in self._samples._entries(lap, 0)]


def to_datasets(
    files: Files,
    load: Callable[[list[str]], np.ndarray],
    batch_size: int | None,
    shuffle: bool,
    seed: int | None,
    validation_split: float | None,
    subset: str | None,
    verbose: bool,
) -> Any:
    """The dataset of a subset, or for "both" a list of two. With one seed, the split is the one that Keras makes."""
    if bool(validation_split) != (subset is not None):
        raise ValueError(
            f"Expected both validation_split and subset, or neither, got {validation_split} and {subset!r}"
        )
    # The last files in the folders' own order would all be of the last class.
    is_drawn = shuffle or bool(validation_split and files.is_inferred and len(files.class_names or ()) > 1)
    if validation_split and is_drawn and seed is None and subset != "both":
        raise ValueError("validation_split needs a seed, the same for both subsets, or they would overlap")
    is_fixed_split = seed is None and subset == "both"  # or a resumed run would validate on what it had trained on
    seed, count = new_seed() if seed is None else checks.integer("seed", seed, 0), len(files.paths)
    order = np.random.RandomState(0 if is_fixed_split else seed).permutation(count) if is_drawn else np.arange(count)
    say = ranks.say if verbose else str
    say(f"Found {count} files" + (f" belonging to {len(files.class_names)} classes." if files.class_names else "."))

    def dataset(chosen: np.ndarray, is_shuffled: bool) -> Dataset:
        targets = None if files.targets is None else files.targets[chosen]
        part = files._replace(paths=[files.paths[index] for index in chosen], targets=targets)
        return FolderDataset(part, load, batch_size, seed if is_shuffled else None)

    if subset is None:
        return dataset(order, shuffle)
    check_choice("subset", subset, ("training", "validation", "both"))
    cut = count - int(checks.number("validation_split", validation_split, 0, 1) * count)
    results = []
    for name, chosen in (("training", order[:cut]), ("validation", order[cut:])):
        if subset in (name, "both"):
            if not len(chosen):
                raise ValueError(f"validation_split={validation_split} of {count} files leaves none for {name}")
            say(f"Using {len(chosen)} files for {name}.")
            results.append(dataset(chosen if shuffle else np.sort(chosen), shuffle and name == "training"))
    return results if subset == "both" else results[0]
