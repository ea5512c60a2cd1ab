"""Weights from torch to ONNX, and back."""

import contextlib
import copy
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.numpy_helper import from_array, to_array

from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.models.folder import open_session

Inputs = Mapping[str, Array]


def trace(network: torch.nn.Module, example: Inputs) -> onnx.ModelProto:
    """The network's graph, for any length of each input's first axis."""
    tensors = {name: torch.from_numpy(values) for name, values in example.items()}
    with _quiet_exporter():
        program = torch.onnx.export(
            _frozen(network),
            kwargs=tensors,
            dynamic_shapes={name: {0: torch.export.Dim.DYNAMIC} for name in tensors},
            optimize=False,  # it would fold and rename weights; ONNX Runtime optimises on loading
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    graph = proto.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]  # stack traces, with this machine's paths
    del graph.value_info[:]
    return proto


def export(network: torch.nn.Module, graph: onnx.ModelProto, check: Inputs) -> bytes:
    """The traced graph with the network's present weights, once it agrees with torch on `check`."""
    frozen = _frozen(network)
    stored = {tensor.name: tensor for tensor in graph.graph.initializer}
    for name, values in frozen.state_dict().items():
        stored[name].CopyFrom(from_array(values.numpy(), name))
    weights = graph.SerializeToString()
    expected = frozen(**{name: torch.from_numpy(values) for name, values in check.items()})
    expected = [expected] if isinstance(expected, torch.Tensor) else expected
    for got, wanted in zip(open_session(weights).run(None, dict(check)), expected, strict=True):
        np.testing.assert_allclose(
            got, wanted.numpy(), 1e-3, 1e-3, equal_nan=False, err_msg="ONNX differs from torch"
        )
    return weights


def import_weights(
    network: torch.nn.Module, path: Path, renewed: Sequence[str] | None = None
) -> None:
    graph, names = onnx.load(path, load_external_data=False).graph, network.state_dict().keys()
    stored = {tensor.name: to_array(tensor) for tensor in graph.initializer if tensor.name in names}
    set_weights(network, stored, path, renewed)


def set_weights(
    network: torch.nn.Module, stored: Inputs, path: Path, renewed: Sequence[str] | None
) -> None:
    """For another detector, give `renewed`: these, buffers and resized layers are not imported."""
    wanted = network.state_dict()
    fitting = {k for k in wanted if k in stored and stored[k].shape == wanted[k].shape}
    if not wanted.keys() <= (fitting if renewed is None else stored.keys()):
        raise InputError(f"{path} has other layers than this version of hitweave trains.")
    if renewed is not None:
        fitting -= {*renewed, *dict(network.named_buffers())}
    network.load_state_dict({k: torch.tensor(stored[k]) for k in fitting}, strict=False)


def _frozen(network: torch.nn.Module) -> torch.nn.Module:
    return copy.deepcopy(network).cpu().eval().requires_grad_(False)


@contextlib.contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It warns of its own deprecations, and of operators from packages that we do not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
