"""The loading of a model file."""

from fastrec.errors import InputTypeError
from fastrec.io import archive
from fastrec.models._core.migrations import MIGRATION_BY_VERSION
from fastrec.models._core.model import Model
from fastrec.models._core.schema import Decoder
from fastrec.models._core.state import ModelState
from fastrec.utils.typing import StrPath
from fastrec.utils.validation import check_bool

# The exceptions that decoding a malformed header can raise.
_DECODE_ERRORS = ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError


def load(path: StrPath, mmap: bool = False) -> Model:
    """Load a model that `Model.save` wrote. No code in the file is run, and arrays are validated.

    Parameters
    ----------
    path : str or path-like
        The model file.
    mmap : bool
        Whether to map the numeric arrays from the file, so that processes share one copy. The
        file may then be replaced, as `save` does, but must not be overwritten in place.

    Returns
    -------
    Model
        The fitted model, as an instance of the class that was saved.

    Raises
    ------
    InputError
        If the file is not a model file, is damaged, or has a newer format version.
    OSError
        If the file cannot be read.
    """
    version, content, arrays = archive.read_archive(path, check_bool("mmap", mmap))
    try:
        model, state = Decoder(arrays, MIGRATION_BY_VERSION.get(version)).decode(content)
        if not (isinstance(model, Model) and isinstance(state, ModelState)):
            raise InputTypeError("the header has no model record")
        state.check_arrays()
    except _DECODE_ERRORS as error:
        raise archive.build_damage_error(path, error) from error
    model._state = state
    return model
