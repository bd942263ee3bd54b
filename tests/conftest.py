import os

import torch

# Triton reads this as it defines its kernels. Without a GPU they then run on CPU tensors, in its interpreter.
if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")
