"""Kernel values and the outer loop on an NVIDIA GPU, in PyTorch and Triton."""
