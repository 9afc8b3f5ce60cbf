"""scikit-learn's parameter protocol, for models that declare parameters as dataclass fields."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from fastrec.errors import InputTypeError, InputValueError
from fastrec.utils.validation import build_unknown_name_error


class UnknownParameterError(InputTypeError, InputValueError):
    """A model has no parameter of that name."""


@dataclass(eq=False, repr=False)
class Parameters:
    """Parameter names are validated when they are set, and their values by `fit`."""

    def __new__(cls, *_: object, **params: object) -> Self:
        cls._check_names(params)
        return super().__new__(cls)

    @classmethod
    def _check_names(cls, names: Iterable[str]) -> None:
        valid_names = [field.name for field in fields(cls)]
        for name in names:
            if name not in valid_names:
                error = build_unknown_name_error(f"{cls.__name__} parameter", name, valid_names)
                raise UnknownParameterError(*error.args)

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Return the parameters.

        Parameters
        ----------
        deep : bool
            Whether to include each member of an ensemble, as in "members__0", and its
            parameters, as in "members__0__n_neighbors".

        Returns
        -------
        dict
            The value of each parameter, by name.
        """
        params = {field.name: getattr(self, field.name) for field in fields(self)}
        for prefix, member in _collect_members(params).items() if deep else ():
            params[prefix] = member
            params |= {f"{prefix}__{name}": value for name, value in member.get_params().items()}
        return params

    def set_params(self, **params: object) -> Self:
        """Change parameters for the next `fit`.

        Parameters
        ----------
        **params
            The new values, by their names in `get_params`. A member of an ensemble is replaced
            by a changed copy, so the member itself is not modified.

        Returns
        -------
        Model
            This model.

        Raises
        ------
        InputError
            If a name is not a parameter.
        """
        vars(self).update(self._merge_params(params))
        return self

    def _merge_params(self, changes: dict[str, object]) -> dict[str, object]:
        """Return the constructor's arguments after `changes`, whose names may be nested."""
        direct = {name: value for name, value in changes.items() if "__" not in name}
        self._check_names(direct)
        params: dict[str, Any] = self.get_params(deep=False) | direct
        nested = {name: value for name, value in changes.items() if name not in direct}
        for prefix, member in _collect_members(params).items() if nested else ():
            replacement = nested.pop(prefix, member)
            if isinstance(replacement, Parameters):
                names = [name for name in nested if name.startswith(f"{prefix}__")]
                values = {name.removeprefix(f"{prefix}__"): nested.pop(name) for name in names}
                current = replacement.get_params()
                if any(n not in current or current[n] is not v for n, v in values.items()):
                    replacement = replacement.clone(**values)
            if replacement is not member:
                name, index = prefix.split("__")
                params[name] = list(params[name])  # the caller and other clones share the original
                params[name][int(index)] = replacement
        for name in nested:
            self._check_names([parent := name.partition("__")[0]])
            raise UnknownParameterError(
                f"{name!r} does not name a model in {parent}={params[parent]!r}. A nested name "
                "needs an explicit list of models and an index, as in members__0__n_neighbors"
            )
        return params

    def clone(self, **params: object) -> Self:
        """Copy the parameters into a new model.

        Parameters
        ----------
        **params
            Values that replace this model's.

        Returns
        -------
        Model
            An unfitted model of the same class.

        Raises
        ------
        InputError
            If a name is not a parameter.
        """
        return type(self)(**self._merge_params(params))

    def __repr__(self) -> str:
        values = ((field, repr(getattr(self, field.name))) for field in fields(self))
        changed = [f"{field.name}={text}" for field, text in values if text != repr(field.default)]
        return f"{type(self).__name__}({', '.join(changed)})"


def _collect_members(params: dict[str, object]) -> dict[str, Parameters]:
    """Return the models that are elements of parameters, by names such as "members__0"."""
    return {
        f"{name}__{index}": element
        for name, value in params.items()
        if isinstance(value, Sequence)
        for index, element in enumerate(value)
        if isinstance(element, Parameters)
    }
