from collections.abc import Sequence

import numpy as np

class StreamError(RuntimeError): ...

class ColumnEncoder:
    codes: np.ndarray
    def __init__(self, parses_times: bool, row_capacity: int) -> None: ...
    def list_strings(self) -> list[str]: ...

def read_batch(
    capsule: object, encoders: Sequence[ColumnEncoder | None], first_row: int, separator: int
) -> int | None: ...
