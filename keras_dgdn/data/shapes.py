"""The shape that a folder's files are resized to."""

import dataclasses

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Shape
from keras_dgdn.checks import check_whole

# Larger images are scaled down until their longer side is this, unless a size is given.
DEFAULT_SIDE = 64
MAX_SIDE = 2048
# A backbone sees each image only once, and most backbones are made for this size.
_BACKBONE_SIDE = 224


@dataclasses.dataclass(frozen=True)
class Resizing:
    """The one rule by which `check`, `train` and `read_images` choose a shape.

    Attributes:
        size: The longer side that the user asked for, if any.
        minutes: The time that training may take, if it is limited.
        backbone: Whether the images are for a backbone.
    """

    size: int | None = None
    minutes: float | None = None
    backbone: bool = False

    def __post_init__(self) -> None:
        if self.size is not None:
            check_whole(self.size, "size", 1, MAX_SIDE)

    def require_none(self, given: str) -> None:
        """Refuse a size where `given` has fixed the shape already."""
        if self.size is not None:
            raise InputError(f"Expected no size with {given}, which sets the images' shape.")

    def _usual_side(self) -> int:
        """Time per step grows with the pixels, so a short run gets smaller images."""
        if self.backbone:
            return _BACKBONE_SIDE
        if self.minutes is None:
            return DEFAULT_SIDE
        return 32 if self.minutes < 3 else DEFAULT_SIDE if self.minutes < 30 else 2 * DEFAULT_SIDE

    def shape(self, typical: Shape) -> Shape:
        """The shape for files whose median height and width, and most channels, are `typical`."""
        height, width, channels = typical
        factor = (self.size or min(self._usual_side(), max(height, width))) / max(height, width)
        return max(1, round(height * factor)), max(1, round(width * factor)), channels

    def loses_detail(self, typical: Shape) -> bool:
        """Whether such files are shrunk only because they are not read for a backbone."""
        return not (self.size or self.backbone) and max(typical[:2]) > self._usual_side()
