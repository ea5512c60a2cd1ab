import pytest
import torch

from hitweave.networks.tables import PaddedTable


@pytest.mark.parametrize("padded", [True, False])
@pytest.mark.parametrize("method", ["gather", "sum"])
def test_values_and_gradients_equal_those_of_plain_indexing(method, padded):
    torch.manual_seed(0)
    values = torch.randn(9, 4, requires_grad=True)
    index = torch.randint(0, 8, (30, 5), dtype=torch.int32)  # the last row is never read
    index[3] = 0
    plain = values[index - 1] * (index > 0)[..., None] if padded else values[index]
    plain = plain.sum(1) if method == "sum" else plain
    apply = getattr(PaddedTable(index, len(values), padded), method)

    torch.testing.assert_close(apply(values), plain)
    torch.testing.assert_close(apply(values.detach()), plain)
    upstream = torch.randn_like(plain)
    torch.testing.assert_close(
        torch.autograd.grad(apply(values), values, upstream),
        torch.autograd.grad(plain, values, upstream),
    )
