"""Model files.

A format is a module with `write(model, metadata, name)`, which returns the bytes of the file of
that name. One that can be loaded also has `recognises(content)` and `read(content)`, which returns
a `ModelFile`.
"""

#: Each format's name, and its module in this package.
LOADABLE = {"leansvm": "archive", "libsvm": "libsvm.files"}
FORMATS = LOADABLE | {"onnx": "exports.onnx", "c": "exports.c", "python": "exports.python"}
