import os

os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # as the command does, and before torch reads it

import torch

# Triton reads this as it defines its kernels. Without a GPU they then run on CPU tensors, in its interpreter.
if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")
