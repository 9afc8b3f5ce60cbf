"""Exceptions for invalid input. Any other ValueError or TypeError from fastrec is a bug."""


class InputError(Exception):
    """Base class of the errors that an invalid argument, file or data value causes."""


class InputValueError(InputError, ValueError):
    """An argument or a data value is invalid."""


class InputTypeError(InputError, TypeError):
    """An argument or a data value has the wrong type."""


class NoRowsError(InputValueError):
    """A file or a table has no rows."""


class EmptyFileError(InputValueError):
    """A file lacks even a header, which suggests a failed export unless other parts have rows."""


class ArgumentValueError(InputValueError):
    """A parameter or an option, as opposed to the data, has an invalid value."""


class ArgumentTypeError(InputTypeError):
    """A parameter or an option, as opposed to the data, has the wrong type."""


class MissingDependencyError(InputError, ImportError):
    """The requested feature needs an optional package that is not installed."""
