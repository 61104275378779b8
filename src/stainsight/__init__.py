"""Find, correct and score diagnostic regions in H&E histology."""

import os

import lazy_loader

from stainsight.core import notebook as _notebook

# These libraries report to their makers unless this is set before they are first imported. Every
# process that runs our code comes through here, a cluster's workers too.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

# The names are listed in __init__.pyi and load on first use, so that start-up stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_notebook.PLOTS["Found"] = lambda found: __getattr__("plot_rois")(found)
_notebook.PLOTS["Stains"] = lambda stains: __getattr__("plot_density")(stains)
