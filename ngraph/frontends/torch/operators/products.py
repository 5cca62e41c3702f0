"""Matrix products."""

import ngraph.numpy as xp
from ngraph.frontends.torch.registry import operator

operator("mm", "bmm", "matmul")(xp.matmul)
