"""Export MLPF's attention model, untrained, for `flow_speed.py`.

Run it where `particleflow`, `onnx` and `onnxscript` are installed: python mlpf_peer.py peer.onnx
"""

import sys
from types import SimpleNamespace

import torch
from mlpf.conf import AttentionConfig, ModelArchitectureConfig
from mlpf.model.mlpf import MLPF

ELEMENTS, FEATURES = 4000, 17

attention = AttentionConfig(
    num_convs=3, num_heads=8, head_dim=16, attention_type="math", use_simplified_attention=True
)
architecture = ModelArchitectureConfig(type="attention", attention=attention)
model = MLPF(
    SimpleNamespace(model=architecture, input_dim=FEATURES, num_classes=6, elemtypes_nonzero=[1, 2])
)
example = (torch.ones(1, ELEMENTS, FEATURES), torch.ones(1, ELEMENTS))
torch.onnx.export(model.eval(), example, sys.argv[1], external_data=False, verbose=False)
