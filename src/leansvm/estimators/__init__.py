"""The scikit-learn face: validation, labels and many classes."""
