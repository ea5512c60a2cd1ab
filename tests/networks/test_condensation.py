import pytest
import torch
from object_condensation.pytorch.losses import condensation_loss

from hitweave.networks.condensation import condensation_losses, parameter_losses
from hitweave.networks.gravnet import GravNet, Outputs, neighbours, pooled
from hitweave.networks.pooling import Pooling


def event(n, seed=0):
    torch.manual_seed(seed)
    beta, cluster = torch.rand(n, dtype=torch.float64), torch.rand(n, 3, dtype=torch.float64)
    particle = torch.randint(5, (n,))
    weight = torch.where((torch.rand(n) < 0.3) & (particle > 0), 4.0, 1.0)
    return beta.requires_grad_(), (1.5 * cluster).requires_grad_(), particle, weight


def losses(beta, cluster, particle, weight, sizes):
    return condensation_losses(beta, beta.atanh() ** 2 + 0.1, cluster, particle, weight, sizes)


def test_terms_and_gradients_agree_with_the_object_condensation_package():
    beta, cluster, particle, weight = event(200)
    ours = losses(beta, cluster, particle, weight, [200])
    theirs = condensation_loss(beta=beta, x=cluster, object_id=particle, weights=weight, q_min=0.1)
    names = {"attraction": "attractive", "repulsion": "repulsive", "beta": "coward"}
    for name, value in ours.items():
        assert value.item() == pytest.approx(theirs[names.get(name, name)].item(), rel=1e-5)
    gradients = [torch.autograd.grad(sum(t.values()), (beta, cluster)) for t in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-6)


def test_events_of_a_batch_do_not_feel_each_other_or_empty_ones():
    small, large = event(40, 1), event(300, 2)
    both = losses(*map(torch.cat, zip(small, large, strict=True)), [0, 40, 0, 300])
    alone = losses(*small, [40]), losses(*large, [300])
    for name in ("attraction", "repulsion", "beta"):  # each event has four particles
        assert both[name].item() == pytest.approx(sum(a[name].item() for a in alone) / 2)


def test_hits_are_never_compared_with_each_other():
    n = 200_000  # a table of all pairs would take 320 GB
    terms = losses(*event(n), [n])
    assert terms["noise"].item() == pytest.approx(0.5, abs=0.01)


def test_background_alone_leaves_the_noise_term():
    beta, cluster, particle, _ = event(30)
    terms = losses(beta, cluster, 0 * particle, torch.ones(30), [30])
    assert [term.item() for term in terms.values()] == pytest.approx([0, 0, 0, beta.mean().item()])


def test_parameters_are_weighted_by_beta_and_skip_unknown_particles():
    beta = torch.tensor([0.9, 0.4, 0.5]).tanh()
    outputs = Outputs(beta, *torch.zeros(3, 3, 3), torch.full((3,), 0.8))
    truth = torch.tensor([[3.0, 0, 0, 600, 0, 0, 1], [0, 6, 0, 0, 0, 0, -1], [torch.nan] * 7])
    terms = parameter_losses(outputs, truth, torch.tensor([1.0, 4, 1]))  # weights of 1 and 2
    expected = [5 / 3, 0.2 / 3, (0.22314 + 2 * 1.60944) / 3]
    assert [term.item() for term in terms.values()] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("sizes", [[20, 0, 3, 1], [5]])
@pytest.mark.parametrize("training", [True, False])
def test_gravnet_agrees_with_a_loop_over_hits(sizes, training):
    torch.manual_seed(0)
    layer, state = GravNet(4, 3, 2, 5, k=6).train(training), torch.randn(sum(sizes), 4) / 4
    expected = []
    for own in state.split(sizes):
        space = layer.space(own)
        for row in range(len(own)):
            distance2 = (space - space[row]).square().sum(1)
            near = distance2.argsort()[:6]
            heard = layer.tell(own[near]) * (-10 * distance2[near, None]).exp()
            expected.append(layer.out(torch.cat([own[row], heard.mean(0), heard.amax(0)])))
    torch.testing.assert_close(layer(state, sizes), torch.stack(expected))
    assert neighbours(state, 6, sizes)[1].sum() == sum(n * min(n, 6) for n in sizes)


def test_the_pooling_kernels_give_the_gradients_of_torch():
    torch.manual_seed(0)
    index, real = neighbours(torch.randn(24, 3), 6, [20, 0, 3, 1])
    told, weight = torch.randn(24, 11, requires_grad=True), torch.rand(24, 6, requires_grad=True)
    pulls = torch.randn(2, 24, 11).unbind()
    ours, theirs = (pool(told, index, weight * real, real) for pool in (Pooling.apply, pooled))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        *(torch.autograd.grad(v, (told, weight), pulls) for v in (ours, theirs))
    )
