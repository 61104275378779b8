"""The colours of results, other than those of classes. Each has one meaning.

They differ in lightness as well as in hue, so that colour-blind readers tell them apart.
"""

from stainsight.regions.classes import ONE_CLASS

# `WRONG_CLASS` is where both sides drew an outline, but gave it different classes.
HIT, FALSE_ALARM, MISS, WRONG_CLASS = 1, 2, 3, 4
OUTCOME_NAMES = {HIT: "hit", FALSE_ALARM: "false alarm", MISS: "miss", WRONG_CLASS: "wrong class"}
OUTCOME_COLOURS = {
    HIT: ONE_CLASS[0].colour,  # RoI that is right keeps the colour of RoI
    FALSE_ALARM: "#c40000",
    MISS: "#2a1bff",
    WRONG_CLASS: "#ffffff",
}
# A measured length is black in a white casing, which shows on any tissue.
MEASURE_COLOUR, MEASURE_CASING = "#000000", "#ffffff"
