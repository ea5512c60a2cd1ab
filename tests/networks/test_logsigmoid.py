import numpy as np
import torch

from hitweave.models.folder import open_session
from hitweave.networks.encoders import logsigmoid
from hitweave.training.export import trace


class Tail(torch.nn.Module):
    def forward(self, logits):
        return logsigmoid(logits)


def test_the_exported_logsigmoid_is_exact_in_its_tail():
    inputs = {"logits": np.linspace(-100, 100, 201, dtype=np.float32)}
    (got,) = open_session(trace(Tail(), inputs).SerializeToString()).run(None, inputs)
    np.testing.assert_allclose(got, -np.logaddexp(0, -inputs["logits"]), rtol=1e-5, atol=1e-6)
