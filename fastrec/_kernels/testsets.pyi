from collections.abc import Hashable, Iterable, Mapping, Sequence

from fastrec.utils.typing import Float64Array, Int32Array

def encode_rows[Row: Iterable[object], User: Hashable, Item: Hashable](
    rows: list[Row], user_ids: dict[User, int], item_ids: dict[Item, int], codes: Int32Array
) -> None: ...
def build_predictions[Prediction](
    rows: Sequence[Iterable[object]],
    prediction_type: type[Prediction],
    estimates: Float64Array,
    templates: Sequence[Mapping[str, object]],
    template_indices: Int32Array,
) -> list[Prediction]: ...
