"""The problems of `LinearSVC` and `LinearSVR`, whose intercept is a feature like any other."""
