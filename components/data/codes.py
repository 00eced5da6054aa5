"""The values that stand for each class in a dataset's own files. An exported model keeps them."""

from components.data.settings import Dataset, Folders, FolderSettings, ProceduralSettings, SemanticKITTISettings
from components.data.vocabularies import KITTI_RAW_IDS


def codes_of(data: Dataset) -> dict[str, tuple[int, ...]]:
    """Return them in the order of the dataset's classes, or none if they are not known."""
    if isinstance(data, FolderSettings):
        return {name: tuple(value for value, own in data.labels if own == name) for name in data.classes}
    if isinstance(data, SemanticKITTISettings):
        return dict(KITTI_RAW_IDS)
    if isinstance(data, ProceduralSettings) or (isinstance(data, Folders) and not data.class_file):
        return {name: (value,) for value, name in enumerate(data.classes)}
    return {}
