"""Thrift's compact protocol, in which Parquet keeps its footer.

A value is (kind, content). A struct holds values by field number, a list holds (kind, contents).
"""

from typing import IO, Any

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, _MAP, STRUCT = range(1, 13)


def decode(stream: IO[bytes], kind: int) -> Any:
    if kind in (I16, I32, I64):
        zigzag = _read_varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind == STRUCT:
        fields, number = {}, 0
        while field := next_field(stream, number):
            number, kind = field
            fields[number] = (kind, None if kind in (TRUE, FALSE) else decode(stream, kind))
        return fields
    if kind in (LIST, SET):
        kind, length = read_list_head(stream)
        return kind, [decode(stream, kind) for _ in range(length)]
    if kind == BINARY:
        return stream.read(_read_varint(stream))
    if kind in (TRUE, FALSE, BYTE, DOUBLE):  # byte by byte, to fail at the end of the stream
        return bytes(stream.read(1)[0] for _ in range(8 if kind == DOUBLE else 1))
    raise ValueError(f"its footer has a value of the unknown kind {kind}")


def encode(kind: int, content: Any) -> bytes:
    if kind in (I16, I32, I64):
        return _varint((content << 1) ^ (content >> 63))
    if kind == STRUCT:
        return encode_fields(content) + b"\0"
    if kind in (LIST, SET):
        kind, items = content
        return list_head(kind, len(items)) + b"".join([encode(kind, item) for item in items])
    return _varint(len(content)) + content if kind == BINARY else content or b""


def encode_fields(fields: dict[int, Any], last: int = 0) -> bytes:
    """The fields that follow field `last` of a struct."""
    parts = []
    for number, (kind, content) in sorted(fields.items()):
        parts += [field_head(number, kind, last), encode(kind, content)]
        last = number
    return b"".join(parts)


def next_field(stream: IO[bytes], last: int) -> tuple[int, int] | None:
    """The number and kind of the field after field `last`, or None at the end of the struct."""
    step, kind = divmod(stream.read(1)[0], 16)
    return (last + step if step else decode(stream, I16), kind) if kind else None


def field_head(number: int, kind: int, last: int) -> bytes:
    step = number - last
    return bytes([step << 4 | kind]) if step < 16 else bytes([kind]) + encode(I16, number)


def read_list_head(stream: IO[bytes]) -> tuple[int, int]:
    length, kind = divmod(stream.read(1)[0], 16)
    return kind, length if length < 15 else _read_varint(stream)


def list_head(kind: int, length: int) -> bytes:
    return bytes([length << 4 | kind]) if length < 15 else bytes([0xF0 | kind]) + _varint(length)


def _read_varint(stream: IO[bytes]) -> int:
    value = shift = 0
    while (byte := stream.read(1)[0]) > 127:
        value, shift = value | (byte & 127) << shift, shift + 7
    return value | byte << shift


def _varint(value: int) -> bytes:
    digits = bytearray()
    while value > 127:
        digits.append(value & 127 | 128)
        value >>= 7
    return bytes([*digits, value])
