"""Tell whole numbers that lost digits, as long ids do in a spreadsheet."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hitweave.events.collection import Array

_LONG = 10**11  # from here on, a spreadsheet shows a number with an exponent
_SHOWN, _STORED = 6, 15  # the significant digits that it then shows, and those that it keeps
_MANY_ZEROS = 9  # exact ids end in so many less than once in a million, even if all are even
_POWERS = 10 ** np.arange(19, dtype=np.int64)
_SCIENTIFIC = r"^[^.eE]*(?:\.(?P<decimals>\d*))?[eE](?P<sign>\+?)(?P<exponent>\d{1,3})$"


def lacks_digits(text: pa.Array, values: Array) -> Array:
    """Which cells, such as 4.50360E+15, do not spell out the last digits of their values.

    R's 1.2e+07 and Java's 1.2345E7 are exact, and leave out only zeros.
    """
    if not pc.any(pc.match_substring(text, "e", ignore_case=True)).as_py():
        return np.zeros(len(text), bool)
    decimals, sign, exponent = pc.extract_regex(text, _SCIENTIFIC).flatten()
    n_decimals, has_sign, length = (
        np.asarray(pc.utf8_length(part).fill_null(0)) for part in (decimals, sign, text)
    )
    power = np.asarray(exponent.cast(pa.int64()).fill_null(0))
    # R uses an exponent only where that is shorter.
    fixed_precision = (n_decimals > 0) & (has_sign > 0) & (length > power)
    return np.asarray((power > n_decimals) & (fixed_precision | (np.abs(values) >= _LONG)))


def padded_with_zeros(ids: Array, were_floats: bool) -> Array | None:
    """The long ids, if all have only zeros after the digits that a spreadsheet shows or keeps."""
    if ids.dtype != np.int64 or ids.max(initial=0) < _LONG:
        return None
    for kept in (_STORED, _SHOWN):
        is_long = ids >= max(_LONG, 10**kept)
        if (ids[is_long] % 10).any():
            continue
        distinct = np.unique(ids[is_long])
        n_zeros = np.searchsorted(_POWERS, distinct, "right") - kept
        leading, rest = np.divmod(distinct, _POWERS[n_zeros])
        # Ids that are round by design, such as times in whole milliseconds, have more zeros still.
        is_cut = not rest.any() and (leading % 100).any()
        # One integer may well be a run's number times a power of ten.
        if is_cut and n_zeros.sum() >= _MANY_ZEROS and (were_floats or len(distinct) > 2):
            return is_long
    return None
