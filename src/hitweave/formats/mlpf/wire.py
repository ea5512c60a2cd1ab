"""tf.train.Example, the record of a TFDS data set, without TensorFlow."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from hitweave.events.collection import Array

# The part of the message that holds floats. They are packed, which on the wire is the same as
# bytes, so NumPy takes them without a copy. A map is on the wire a list of keys and values.
_MESSAGES: dict[str, list[tuple[str, int, str | None]]] = {
    "Example": [("features", 1, "Features")],
    "Features": [("entries", 1, "Entry")],
    "Entry": [("key", 1, None), ("value", 2, "Feature")],
    "Feature": [("floats", 2, "Floats")],
    "Floats": [("packed", 1, None)],
}


@cache
def _example() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="example.proto")
    kinds = descriptor_pb2.FieldDescriptorProto
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for name, number, inner in fields:
            described.field.add(
                name=name,
                number=number,
                type=kinds.TYPE_MESSAGE if inner else kinds.TYPE_BYTES,
                type_name=inner,
                label=kinds.LABEL_REPEATED if name == "entries" else kinds.LABEL_OPTIONAL,
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def encode(arrays: Mapping[str, Array]) -> bytes:
    example = _example()()
    for key, values in arrays.items():
        entry = example.features.entries.add(key=key.encode())
        entry.value.floats.packed = np.asarray(values, "<f4").tobytes()
    return bytes(example.SerializeToString())


def decode(record: bytes, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Array]:
    """Raises ValueError unless the record has arrays of these shapes."""
    from google.protobuf.message import DecodeError

    try:
        entries = _example().FromString(record).features.entries
        packed = {entry.key: entry.value.floats.packed for entry in entries}
        return {k: np.frombuffer(packed[k.encode()], "<f4").reshape(s) for k, s in shapes.items()}
    except (DecodeError, KeyError) as error:
        raise ValueError(error) from None
