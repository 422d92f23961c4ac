"""Holds PyTorch's handle for the namespace of the ops."""

import torch

LIBRARY = torch.library.Library("oarlock", "FRAGMENT")
