"""Pictures of what a model did, on Matplotlib axes, and a page to hold them.

Each function draws on the axes given as `ax`, or on a new pyplot figure, and returns the axes.
Their label, ``ax.get_label()``, then says how to read the picture; `Page` prints it as the caption.
"""

from leansvm.report.boundary import plot_boundary
from leansvm.report.curves import plot_bytes_sent, plot_rows_kept
from leansvm.report.images import plot_images
from leansvm.report.outcomes import plot_confusion, plot_predictions
from leansvm.report.page import Page
from leansvm.report.searches import plot_grid, plot_pca_sizes, plot_sweep
from leansvm.report.weights import plot_weights

__all__ = [
    "Page",
    "plot_boundary",
    "plot_bytes_sent",
    "plot_confusion",
    "plot_grid",
    "plot_images",
    "plot_pca_sizes",
    "plot_predictions",
    "plot_rows_kept",
    "plot_sweep",
    "plot_weights",
]
