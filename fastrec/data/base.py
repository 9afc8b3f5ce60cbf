"""What local and partitioned tables share: ids, attributes, and the arguments of a split."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Self

from fastrec.data.attributes import Attributes
from fastrec.data.ids import IdMap
from fastrec.data.scale import Scale
from fastrec.data.splits import SplitRule
from fastrec.errors import InputValueError
from fastrec.utils.text import format_count
from fastrec.utils.typing import RandomStateLike, Time
from fastrec.utils.validation import as_seed, check_choice
from fastrec.utils.warnings import warn_caller
lazy from fastrec.io.reading import attach_attributes


class FeedbackBase(ABC):
    user_ids: IdMap
    item_ids: IdMap
    row_name: ClassVar[str]  # these two are for messages and column names
    value_name: ClassVar[str]
    user_attributes: Attributes | None = None
    item_attributes: Attributes | None = None
    source_columns: Mapping[str, str | int] | None = None  # a reader's column for each role
    _declared_scale: Scale | None = None

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @property
    def has_declared_scale(self) -> bool:
        """Whether `rating_scale` was passed, and not taken from the values."""
        return self._declared_scale is not None

    @property
    @abstractmethod
    def has_times(self) -> bool: ...

    @abstractmethod
    def __len__(self) -> int: ...

    def with_attributes(
        self, users: object = None, items: object = None, *, encoding: str | None = None
    ) -> Self:
        """Join tables of user and item attributes by id.

        Parameters
        ----------
        users, items : path, frame, dict or Attributes, or a list of them, optional
            Sources that `read_attributes` accepts. Tables attached earlier are retained.
        encoding : str, optional
            The text encoding of the files.

        Returns
        -------
        Ratings or Interactions
            A shallow copy with the joined tables.

        Raises
        ------
        ValueError
            If an id has two different values for one column.
        """
        joined = copy.copy(self)
        joined.user_attributes = attach_attributes(
            self.user_attributes, users, self.user_ids, "user", encoding
        )
        joined.item_attributes = attach_attributes(
            self.item_attributes, items, self.item_ids, "item", encoding
        )
        return joined

    def split(
        self,
        test_size: float | None = None,
        random_state: RandomStateLike = 0,
        by: str | None = None,
        *,
        cutoff: Time | None = None,
    ) -> tuple[Self, Self]:
        """Split the rows into a training set and a test set.

        Parameters
        ----------
        test_size : float or int, default 0.1
            The fraction of rows to test on, or their count if it is an integer.
        random_state : int, Generator, RandomState or None
        by : {"random", "user", "time", "last"}, default "random"
            "random" samples the test rows uniformly, and "user" from each user's rows. "time"
            tests on the latest rows of all. "last" tests on each user's latest, and `test_size`
            is then per user. "user" and "last" leave every user at least one training row. Of two
            rows with equal times, the later row is the later one.
        cutoff : time, optional
            Instead of `test_size` and `by`: tests on the rows at or after this time.

        Returns
        -------
        train, test : Ratings or Interactions

        Raises
        ------
        ValueError
            If either set would be empty, or the split needs times that the rows lack.
        """
        if cutoff is None:
            size, by = 0.1 if test_size is None else test_size, "random" if by is None else by
            by = check_choice("split", by, ("random", "user", "time", "last"))
            return self._split_rows(SplitRule(by, size, as_seed(random_state)))
        if test_size is None and by in (None, "time"):
            return self._split_rows(SplitRule("cutoff", cutoff=cutoff))
        raise InputValueError("cutoff selects the test rows; omit test_size and by.")

    @abstractmethod
    def _split_rows(self, rule: SplitRule) -> tuple[Self, Self]: ...

    @classmethod
    def warn_of_empty_values(cls, n_rows: int) -> None:
        warn_caller(f"Skipped {format_count(n_rows, 'row')} with an empty {cls.value_name}.")

    def __repr__(self) -> str:
        counts = (len(self), self.row_name), (self.n_users, "user"), (self.n_items, "item")
        clauses = [format_count(*count) for count in counts]
        clauses += [self._describe_values(), "with times" * self.has_times]
        return f"{type(self).__name__}({', '.join(filter(None, clauses))})"

    @abstractmethod
    def _describe_values(self) -> str: ...
