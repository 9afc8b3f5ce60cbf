from typing import Annotated

lazy import numpy as np

from fastrec.cli.ids import warn_of_unknown_ids
from fastrec.cli.options import ComputeOptions, ModelFile, Threads, make_option
from fastrec.cli.outputs import RowOutput, check_outputs
from fastrec.cli.usage import parse_time
from fastrec.io.writers import Columns
from fastrec.utils.text import escape_control_characters
from fastrec.utils.typing import IdArray
lazy from fastrec.data import IdMap, as_ids
lazy from fastrec.io.reading.id_lists import parse_id
lazy from fastrec.models._core.results import Explanation

_TIME_HELP = "A date or epoch seconds, for a model with date biases."


def run_command(
    *,
    model_file: ModelFile,
    user: Annotated[str, make_option("ID", "The user.", "--user", "-u")],
    item: Annotated[str, make_option("ID", "The item.", "--item", "-i")],
    time: Annotated[str | None, make_option("TIME", _TIME_HELP, "--time")] = None,
    destination: RowOutput,
    threads: Threads = None,
) -> None:
    """Decompose one prediction or ranking score into named terms."""
    seconds = parse_time("--time", time)
    check_outputs([destination.output], [model_file])
    model = ComputeOptions(threads).load_model(model_file)
    pair = _resolve_id(user, model.user_ids_, "user"), _resolve_id(item, model.item_ids_, "item")
    explanation = model.explain(*pair, seconds)
    if destination.is_terminal:
        print(*map(escape_control_characters, repr(explanation).split("\n")), sep="\n")
    else:
        destination.write_rows([_build_columns(explanation)])


def _resolve_id(text: str, known_ids: IdArray, side: str) -> int | str:
    value = parse_id(text, IdMap(known_ids), side)
    warn_of_unknown_ids(as_ids([value], side), known_ids, side, f"the terms are a new {side}'s")
    return value


def _build_columns(explanation: Explanation) -> Columns:
    """Return one row per term, the largest in magnitude first."""
    terms = sorted(explanation.terms.items(), key=lambda term: -abs(term[1]))
    return {
        "user": as_ids([explanation.user]).repeat(len(terms)),
        "item": as_ids([explanation.item]).repeat(len(terms)),
        "term": np.array([name for name, _ in terms], object),
        "value": np.array([value for _, value in terms], np.float32),
        "scale": np.full(len(terms), explanation.scale, object),
        "score": np.full(len(terms), explanation.score, np.float32),
        "prediction": np.full(len(terms), explanation.prediction, np.float32),
    }
