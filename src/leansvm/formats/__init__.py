"""Model files.

A format is a module with `write(model, metadata)`, which returns the file's bytes. One that can be
loaded also has `recognises(content)` and `read(content)`, which returns a `ModelFile`.
"""

#: Each format's name, and its module in this package.
FORMATS = {"leansvm": "archive", "libsvm": "libsvm.files"}
