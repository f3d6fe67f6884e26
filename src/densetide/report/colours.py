"""A cluster's colour follows from its id alone, so it lasts as long as the id does."""

import numpy as np

INK, MUTED, FAINT = "#1c2733", "#5d6b7a", "#e9edf1"
NOISE_COLOUR = "#b4bcc6"
# A prime number of colours, none of them grey. Successive ones differ most, as clusters born together lie near.
_CLUSTER_COLOURS = (
    "#2a6fdb #f28e1c #1fa568 #dc3a4b #8a55d6 #12a9c0 #d6b400 #e560b1 #8c5a35 #74b72e #27408f #ff7a5c "
    "#0b7a75 #a3246b #6fa8ff #b36b00 #4fd0a5 #5b2c91 #7d8a12"
)
PALETTE = (NOISE_COLOUR, *_CLUSTER_COLOURS.split())


def shades(labels: np.ndarray) -> np.ndarray:
    """Positions in the palette."""
    return np.where(labels < 0, 0, 1 + labels % (len(PALETTE) - 1)).astype(np.uint8)


def colour(label: int) -> str:
    return PALETTE[shades(np.array(label))]
