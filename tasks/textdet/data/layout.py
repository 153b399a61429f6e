"""Finding the splits of a dataset from its folders, its catalogues, or the files that declare them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nose_core.base.console import logger
from nose_core.base.errors import NoseError, join_first_few
from nose_core.base.files import File, is_hidden, list_files, normalise_name
from nose_core.data.image_files import image_files
from nose_core.data.left_out import leave_out
from nose_core.data.splits import TRAIN, first_split_named, shared_depth

from ..formats.names import LABEL_PREFIX, has_label_prefix, image_key, is_catalogue, is_catalogue_format
from ..formats.reader import ReadOptions
from ..formats.recognise import refuse_unsupported_exports
from ..formats.yolo_files import is_yaml
from .catalogued import splits_from_catalogues, splits_from_named_catalogue
from .declared import find_declared_splits, find_yaml_root, splits_from_yaml
from .split_files import NO_SPLIT, SplitFiles


def find_splits(data: Path, options: ReadOptions, *, use_declared: bool = True) -> dict[str, SplitFiles]:
    """Find the files of each split of a dataset.

    Args:
        data: A folder, a zip, YOLO's data.yaml, or a catalogue.
        options: How to read the label files.
        use_declared: Whether files such as train.txt and data.yaml may divide the images.

    Returns:
        The splits under "train", "test", "validation" or, where nothing names one, `NO_SPLIT`.
    """
    suffix = data.suffix.lower()
    if not data.is_file() or suffix == ".zip":
        return _find_in_folder(data, options, use_declared=use_declared)

    file = File(data)
    refuse_unsupported_exports([file])
    if suffix in (".txt", ".json"):
        return splits_from_named_catalogue(data, options)
    if not is_yaml(file):
        raise NoseError(f"{data}: name a folder, a zip, YOLO's data.yaml, or a PaddleOCR or COCO file")
    if options.legacy:  # Older runs took a data.yaml to mean its folder.
        return _find_in_folder(data.parent, options, use_declared=use_declared)
    return _find_from_yaml(file, options, use_declared=use_declared)


class _Inventory:
    """The files in a dataset's folder or zip, sorted by kind.

    Attributes:
        root: That folder or zip.
        images: The image files.
        non_images: All the other files.
        catalogues: The files among those that label many images.
        without_catalogues: Every file but the catalogues, images included.
    """

    def __init__(self, root: Path, options: ReadOptions) -> None:
        files = list_files(root)
        self.root = root
        self.images = image_files(files, legacy=options.legacy)
        self._image_set = set(self.images)
        self.non_images = [file for file in files if file not in self._image_set]
        self.catalogues = self._find_catalogues()
        catalogue_set = set(self.catalogues)
        self.without_catalogues = [file for file in files if file not in catalogue_set]

    def make_split(self, files: Sequence[File]) -> SplitFiles:
        """Return a dataset split made of these files, sorted into its images and its other files."""
        return SplitFiles(
            place=_describe_place(self.root, files),
            images=[file for file in files if file in self._image_set],
            other_files=[file for file in files if file not in self._image_set],
            dataset_files=self.non_images,
        )

    def has_image(self, files: Sequence[File]) -> bool:
        """Return whether any of these files is one of the dataset's images."""
        return not self._image_set.isdisjoint(files)

    def _find_catalogues(self) -> list[File]:
        """Return the catalogues: the label files that list many images, as COCO's JSON does."""
        image_stems = {normalise_name(image.full_path.stem) for image in self.images}
        catalogues = []
        for file in self.non_images:
            labels_one_image = has_label_prefix(file) and image_key(file, LABEL_PREFIX) in image_stems
            if not labels_one_image and is_catalogue(file):
                catalogues.append(file)
        return catalogues


def _find_in_folder(root: Path, options: ReadOptions, *, use_declared: bool) -> dict[str, SplitFiles]:
    """Return the files of each split, by its name, of the dataset in the folder or zip `root`.

    The splits come from the folders' names, and from any catalogues (label files that list many images). With
    `use_declared`, a dataset that neither divides may be divided by files such as train.txt or data.yaml.
    """
    inventory = _Inventory(root, options)
    splits = _splits_from_folders(inventory)
    if inventory.catalogues:
        from_catalogues = splits_from_catalogues(root, inventory.images, inventory.catalogues, options)
        splits = _choose_label_sources(splits, from_catalogues, options)
        used = {image for split in splits.values() for image in split.images}
        unused = [image for image in inventory.images if image not in used]
        leave_out(unused, "image(s) that no label file lists")
    elif use_declared and len(splits) == 1:
        [undivided] = splits.values()
        splits = find_declared_splits(root, undivided, options) or splits

    for split in splits.values():
        split.dataset_files = inventory.non_images
    return splits


def _find_from_yaml(yaml_file: File, options: ReadOptions, *, use_declared: bool) -> dict[str, SplitFiles]:
    """Return the files of each split, by its name, of the YOLO dataset that a data.yaml describes.

    With `use_declared`, its keys train, val and test give the splits. Otherwise the folders' names do.
    """
    inventory = _Inventory(find_yaml_root(yaml_file, options), options)
    # It describes YOLO's labels, whatever they were converted from.
    leave_out(inventory.catalogues, f"label file(s) in other formats than that of {yaml_file}")
    splits = _splits_from_folders(inventory)  # This also refuses empty folders.
    if use_declared:
        undivided = inventory.make_split(inventory.without_catalogues)
        splits = splits_from_yaml(yaml_file, inventory.root, undivided, options)

    # This file takes the place of any other YAML file in the dataset.
    not_yaml = [file for file in inventory.non_images if not is_yaml(file)]
    for split in splits.values():
        split.dataset_files = [yaml_file, *not_yaml]
    return splits


def _choose_label_sources(
    from_folders: dict[str, SplitFiles], from_catalogues: dict[str, SplitFiles], options: ReadOptions
) -> dict[str, SplitFiles]:
    """Choose each split's source of labels, as a converted dataset often keeps two.

    `from_folders` has the splits as per-image label files give them, and `from_catalogues` as label files for
    many images do. Unless the user named a format, per-image .txt files come first, then catalogues, then any
    other per-image files.
    """
    if is_catalogue_format(options.format):
        chosen = {}
    elif options.format:
        chosen = {name: split for name, split in from_folders.items() if split.label_files}
    else:
        chosen = {name: split for name, split in from_folders.items() if split.has_txt_labels}

    new_splits = _splits_not_covered(from_catalogues, chosen)
    for name, split in from_catalogues.items():
        if name not in new_splits:
            logger.info(f"Passing over {split.place}, as each image has a label file of its own.")
    chosen |= new_splits

    with_label_files = {name: split for name, split in from_folders.items() if split.label_files}
    return chosen | _splits_not_covered(with_label_files, chosen)


def _splits_not_covered(
    candidates: dict[str, SplitFiles], chosen: dict[str, SplitFiles]
) -> dict[str, SplitFiles]:
    """Return the candidate splits that share neither a name nor an image with a split already chosen."""
    chosen_images = {image for split in chosen.values() for image in split.images}
    return {
        name: split
        for name, split in candidates.items()
        if name not in chosen and chosen_images.isdisjoint(split.images)
    }


def _splits_from_folders(inventory: _Inventory) -> dict[str, SplitFiles]:
    """Divide a dataset's files into splits by their folders' names, such as train/ and test/.

    Splits with neither images nor labels are dropped. A dataset without images is refused.
    """
    files_by_split = _group_by_folder_names(inventory.root, inventory.without_catalogues)
    has_only_train_labels = TRAIN in files_by_split and not inventory.has_image(files_by_split[TRAIN])
    if has_only_train_labels and NO_SPLIT in files_by_split:
        # Only the labels' folder says "train", as in MLT 2019.
        files_by_split[TRAIN] += files_by_split.pop(NO_SPLIT)

    _refuse_empty_split_folders(inventory.root)
    if not inventory.images:
        cause = "holds no images" if files_by_split else "the folder is empty"
        raise NoseError(f"{inventory.root}: {cause}")
    splits = {name: inventory.make_split(files) for name, files in files_by_split.items()}
    return {name: split for name, split in splits.items() if split.images or split.is_labelled()}


def _group_by_folder_names(root: Path, files: list[File]) -> dict[str, list[File]]:
    """Group the files by the split, such as "train", that their folders under `root` name, or else ""."""
    folder_paths = [file.full_path.relative_to(root).parts[:-1] for file in files]
    # Folders that hold everything, such as my_training_data/, count only as a last resort.
    common_depth = shared_depth(folder_paths)
    files_by_split = defaultdict(list)
    for file, folders in zip(files, folder_paths, strict=True):
        split = first_split_named(folders[common_depth:]) or first_split_named(folders)
        files_by_split[split].append(file)
    return dict(files_by_split)


def _refuse_empty_split_folders(root: Path) -> None:
    """Raise a `NoseError` if a folder in `root` is named after a split, such as test/, but is empty."""
    for path in sorted(root.glob("*")):
        is_split_folder = first_split_named([path.name]) and not is_hidden(path.name) and path.is_dir()
        if is_split_folder and not list_files(path):
            raise NoseError(f"{path}: the folder is empty; fill it or remove it")


def _describe_place(root: Path, files: Sequence[File]) -> str:
    """Return where the files are, for messages: `root`, and those of its subfolders that hold them."""
    in_subfolders = [file.full_path for file in files if file.full_path.parent != root]
    subfolders = sorted({path.relative_to(root).parts[0] for path in in_subfolders})
    if not subfolders:
        return str(root)
    if len(subfolders) == 1:
        return str(root / subfolders[0])
    return f"{root} ({join_first_few(subfolders)})"
