"""Train EncReg. Its third stage learns beside it, on the true clusters."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.encoder import encoder_inputs
from hitweave.finding.published.redvid.encreg import (
    LINKAGES,
    MEMBER_FEATURES,
    EncReg,
    Regressed,
    cluster_inputs,
)
from hitweave.finding.published.redvid.parameters import PARAMETERS, differences, resolutions
from hitweave.networks.encreg import ClusterRegressor, PairRegressor, PlainRegressor
from hitweave.training.learned.encoder import SOLENOID, Batch, EncoderTask
from hitweave.training.learned.samples import particle_rows


class EncRegTask(EncoderTask):
    finder = EncReg
    presets: ClassVar[Mapping[str, Design]] = {
        "shipped": Design(
            kind="encreg", width=32, depth=2, heads=4, learning_rate=6e-3, batch=3,
            options={"neighbours": 16, "support": "pairs", "linkage": "single"},
        ),
        "paper": Design(
            kind="encreg", preset="paper", width=32, depth=6, heads=8,
            learning_rate=1e-3, optimiser="adam", batch=16,
            options={"hidden": 256, "dropout": 0.1, "linkage": "ward"},
        ),
    }  # fmt: skip
    in_solenoid: ClassVar[Mapping[str, object]] = {**SOLENOID, "linkage": "knn"}
    trials: Mapping[str, tuple[float, ...]] = {
        "distance": tuple(2 ** (k / 2) for k in range(-10, 13))
    }

    def build(self) -> dict[str, torch.nn.Module]:
        if self.design.options["linkage"] not in LINKAGES:
            raise InputError(f"The linkage of encreg is one of: {', '.join(LINKAGES)}.")
        regressor = (
            PlainRegressor(self.plain_encoder(), torch.tensor(self.sample()))
            if self.published
            else PairRegressor(self.pair_encoder(), self.units())
        )
        return {"regressor": regressor, "clusters": ClusterRegressor(len(MEMBER_FEATURES))}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        network: Any = self.networks["regressor"]
        inputs = self.tensors(batch.inputs)
        if self.published:
            parameters, places = network(**inputs)
            squares = (places - network.places(self.tensor(batch.truth[batch.particle]))).square()
            losses = {"parameters": squares[self.tensor(batch.particle >= 0)].mean()}
        else:
            encoded = network.encoder(**inputs)
            parameters = encoded.parameters
            losses = {
                "parameters": self.miss(parameters, batch),
                **self.pair_losses(encoded, batch),
            }
        regressed = parameters.detach().cpu().numpy()
        centres, members = cluster_inputs(
            batch.events.hits, regressed, batch.particle, self.detector
        )
        wanted = self.tensor(differences(batch.truth, centres) / resolutions(self.detector))
        shifts = self.networks["clusters"](**self.tensors(members))
        return {**losses, "clusters": (shifts - wanted.float()).square().log1p().mean()}

    def example(self, size: int) -> dict[str, dict[str, Array]]:
        events = self.example_events(size)
        particle = particle_rows(events)
        clusters = cluster_inputs(
            events.hits, self.truth(events)[particle], particle, self.detector
        )
        return {
            "regressor": encoder_inputs(events.hits, self.detector, self.design),
            "clusters": clusters[1],
        }

    def accuracies(
        self, finder: EncReg, events: Events, inferred: list[Regressed]
    ) -> dict[str, float]:
        """Median errors over the hits on tracks: of their own parameters, and their track's."""
        truth, particle = self.truth(events), particle_rows(events)
        tracks, labels = (
            finder.tracks(events, self.detector),
            finder.labels(inferred, finder.thresholds),
        )
        used = (labels >= 0) & (particle >= 0)
        of_tracks = np.column_stack([tracks[name] for name in PARAMETERS])
        stages = {
            "hit": np.concatenate([event.parameters for event in inferred])[used],
            "track": of_tracks[(tracks.offsets[events.hits.group] + labels)[used]],
        }
        errors = {k: abs(differences(v, truth[particle[used]])) for k, v in stages.items()}
        return {
            f"{stage}_{name}_error": float(np.median(error[:, p]))
            for stage, error in errors.items()
            for p, name in enumerate(PARAMETERS)
            if used.any() and truth[:, p].any()
        }
