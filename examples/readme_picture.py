"""The README's picture: a few chosen rows give the boundary that thousands do."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from study import save

from leansvm import SVC
from leansvm.report import plot_boundary
from leansvm.selection import CompactSelector


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a .png file")
    output = parser.parse_args(arguments).output

    X, y = make_moons(2000, noise=0.2, random_state=0)
    test = make_moons(20_000, noise=0.2, random_state=1)
    every = SVC(C=10).fit(X, y)
    few = CompactSelector(SVC(C=10), budget=12, random_state=0).fit(X, y)
    models = {
        f"All {len(y):,} rows, of which {len(every.support_)} are support vectors": every,
        f"Only {len(few.sample_indices_)} rows, chosen by CompactSelector": few,
    }
    figure = Figure((10, 3.9), layout="constrained")
    for ax, (title, model) in zip(figure.subplots(1, 2), models.items(), strict=True):
        plot_boundary(model, X, y, support=model is every, legend=False, ax=ax)
        ax.set(title=title, xlabel=f"{model.score(*test):.1%} test accuracy", ylabel="")
        ax.set(xticks=[], yticks=[])
        ax.xaxis.label.set_fontsize("large")
        ax.spines[:].set_visible(False)
    save(figure, output, dpi=130)


if __name__ == "__main__":
    main()
