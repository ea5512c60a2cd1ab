import numpy as np
import pytest

from hitweave.errors import InputError
from hitweave.flow.contract import padded, ytarget_set
from hitweave.flow.encoding import decode_elementwise, decode_set, encode_elementwise, encode_set

MOMENTUM = {"pt": np.array([4.0, 0]), "eta": np.array([0.5, 0]), "phi": np.array([-2.0, 0])}
MOMENTUM["energy"] = np.array([5.0, 0])
ACTIVE = np.array([True, False])


def test_the_encodings_and_their_inverses():
    direction = [0.5, np.sin(-2), np.cos(-2)]
    pt, energy = np.array([2.0, 3]), np.array([10.0, 3])
    relative, absolute = (
        encode_elementwise(MOMENTUM, pt, energy, ACTIVE),
        encode_set(MOMENTUM, ACTIVE),
    )
    np.testing.assert_allclose(relative, [[np.log(2), *direction, np.log(0.5)], [0] * 5])
    np.testing.assert_allclose(absolute, [[np.log(4), *direction, np.log(5)], [0] * 5])
    for decoded in (decode_elementwise(relative, pt, energy, ACTIVE), decode_set(absolute, ACTIVE)):
        for name, values in MOMENTUM.items():
            np.testing.assert_allclose(decoded[name], values)


def example(classes, numbers):
    y = np.zeros((len(classes), 14), np.float32)
    y[:, 0], y[:, 13] = classes, numbers
    return {"X": np.ones((len(y), 15), np.float32), "ytarget": y, "genmet": np.float32(len(y))}


def test_a_padded_batch_has_its_mask_and_its_sets():
    batch = padded([example([0, 3, 0], [7, 7, 0]), example([], []), example([1, 2], [2, 1])])
    assert batch["mask"].tolist() == [[True] * 3, [False] * 3, [True, True, False]]
    assert batch["ytarget_set"][..., 13].tolist() == [[7, 0], [0, 0], [2, 1]]
    assert batch["genmet"].tolist() == [3, 0, 2]


def test_a_repeated_number_is_reported_with_its_event():
    with pytest.raises(InputError, match="Event 12: particle number 4 is repeated"):
        padded([example([1], [4]), example([1, 3], [4, 4])], [11, 12])
    assert len(ytarget_set(example([1, 3], [0, 0])["ytarget"][:, :13])) == 2
