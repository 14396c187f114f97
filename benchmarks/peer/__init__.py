"""The alignment step, sampling and translation in plain PyTorch, built from our weights.

Tensors are batch × height × width × channels, which convolutions see as channels-last without a copy.
"""
