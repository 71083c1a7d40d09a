"""Pictures of what a model did, on Matplotlib axes, and a page to hold them.

Each function draws on the axes given as `ax`, or on a new pyplot figure, and returns the axes.
Their label, ``ax.get_label()``, then says how to read the picture; `Page` prints it as the caption.
"""

from typing import TYPE_CHECKING

from leansvm.exports import on_first_use

if TYPE_CHECKING:
    from leansvm.report.page import Page
    from leansvm.report.plots.boundary import plot_boundary
    from leansvm.report.plots.curves import plot_bytes_sent, plot_rows_kept
    from leansvm.report.plots.images import plot_images
    from leansvm.report.plots.outcomes import plot_confusion, plot_predictions
    from leansvm.report.plots.rankings import plot_calibration, plot_precision_recall
    from leansvm.report.plots.searches import plot_grid, plot_pca_sizes, plot_sweep
    from leansvm.report.plots.weights import plot_weights

_HOMES = {
    "page": "Page",
    "plots.boundary": "plot_boundary",
    "plots.curves": "plot_bytes_sent plot_rows_kept",
    "plots.images": "plot_images",
    "plots.outcomes": "plot_confusion plot_predictions",
    "plots.rankings": "plot_calibration plot_precision_recall",
    "plots.searches": "plot_grid plot_pca_sizes plot_sweep",
    "plots.weights": "plot_weights",
}
__all__, __getattr__ = on_first_use(__name__, _HOMES)
