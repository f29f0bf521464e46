"""The PyTorch modules: generators, discriminator, landmark locator and uncertainty head.

Submodule, parameter and buffer names are tensor names in checkpoints and ONNX files, and must not change.
"""
