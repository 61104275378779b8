"""Compiling the kernels before they are needed."""

from functools import cache

from stainsight.analysis.analysis import Analysis
from stainsight.analysis.one_call import find_rois
from stainsight.evaluation.comparison import compare_regions
from stainsight.evaluation.measurements import measure
from stainsight.regions.polygons import fill_polygons, trace_labels
from stainsight.samples.synthetic import synthetic_field


@cache
def warm_up() -> None:
    """Run every kernel once on a small field. numba keeps the machine code on disk."""
    field = synthetic_field((128, 128))
    found = find_rois(field.rgb)
    measure(found)
    measure(found, found.labels.copy(), surface=[(0, 0), (9, 9)])
    compare_regions(found, field.tumour)
    find_rois(field.rgb, hints=field.tumour)
    Analysis(field.rgb).wand(divmod(int(found.score.argmax()), 128))
    fill_polygons(list(trace_labels(field.tumour, found.grid).values()), found.grid)
