"""Inject synthetic defects into images: scratches and spots of random size and contrast."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from forewarn.data.sources.images import Pixels


def inject_defect(pixels: Pixels, seed: int) -> tuple[Pixels, NDArray[np.bool_]]:
    """Return a copy of `pixels` with a defect of random contrast near the center, and the defect's mask.

    The defect is a scratch for an odd `seed`, and a spot for an even one.
    """
    rng, image_size = np.random.default_rng(seed), len(pixels)
    canvas = Image.new("1", (image_size, image_size))
    center = rng.uniform(0.3, 0.7, 2) * image_size
    if seed % 2:
        vertices = center + np.cumsum(rng.normal(rng.normal(0, 0.04, 2), 0.02, (5, 2)), axis=0) * image_size
        ImageDraw.Draw(canvas).line([*vertices.ravel()], 1, max(image_size // 85, 2))
    else:
        radii = rng.uniform(0.02, 0.07, 2) * image_size
        ImageDraw.Draw(canvas).ellipse([*(center - radii), *(center + radii)], 1)
    mask, defective_pixels = np.asarray(canvas), pixels.astype(np.float32)
    target_value = 0 if defective_pixels[mask].mean() > rng.uniform(40, 200) else 255
    defective_pixels[mask] += rng.uniform(0.1, 0.6) * (target_value - defective_pixels[mask])
    return defective_pixels.astype(np.uint8), mask
