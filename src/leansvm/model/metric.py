"""The names of the scores. Options need them before any library is imported."""

from enum import StrEnum, auto


class Metric(StrEnum):
    accuracy = auto()
    balanced_accuracy = auto()
    f1 = auto()
    auc = auto()
    average_precision = auto()
    r2 = auto()
    mae = auto()
    rmse = auto()

    @property
    def is_error(self) -> bool:
        """Whether lower is better."""
        return self in (Metric.mae, Metric.rmse)

    @property
    def is_for_regression(self) -> bool:
        return self.is_error or self == Metric.r2

    @property
    def ranks(self) -> bool:
        """Whether it judges the order of the rows' scores, and not the answers."""
        return self in (Metric.auc, Metric.average_precision)

    @property
    def words(self) -> str:
        names = {Metric.r2: "R^2", Metric.f1: "F1"}
        return names.get(self) or (self.upper() if len(self) < 5 else self.replace("_", " "))

    @property
    def title_words(self) -> str:
        return self.words[0].upper() + self.words[1:]

    def text(self, value: float) -> str:
        if self in (Metric.accuracy, Metric.balanced_accuracy):
            return f"{value:.2%}"
        return f"{value:.6g}" if self.is_error else f"{value:.4f}"
