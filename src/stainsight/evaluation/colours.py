"""The colours of results, other than those of classes. Each has one meaning.

They differ in lightness as well as in hue, so that colour-blind readers tell them apart.
"""

from stainsight.regions.classes import ONE_CLASS

HIT, FALSE_ALARM, MISS = 1, 2, 3
OUTCOME_NAMES = {HIT: "hit", FALSE_ALARM: "false alarm", MISS: "miss"}
# A hit is RoI that is right, so it keeps the colour of RoI.
OUTCOME_COLOURS = {HIT: ONE_CLASS[0].colour, FALSE_ALARM: "#c40000", MISS: "#2a1bff"}
# A measured length is black in a white casing, which shows on any tissue.
MEASURE_COLOUR, MEASURE_CASING = "#000000", "#ffffff"


def outcome_names(several_classes: bool) -> dict[int, str]:
    """Name the outcomes for a legend. The wrong class is a false alarm of that class."""
    return OUTCOME_NAMES | ({FALSE_ALARM: "false alarm or wrong class"} if several_classes else {})
