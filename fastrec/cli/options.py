"""Options that several commands share: the model, the threads and the cluster."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Option

from fastrec.cli import specs
from fastrec.cli.terminal import print_status
from fastrec.errors import ArgumentValueError
lazy from fastrec.data.base import FeedbackBase
lazy from fastrec.integrations.dask import connect
lazy from fastrec.models import Model, load


def make_option(metavar: str, help_text: str, *names: str) -> object:
    """Return the Typer metadata of an option that takes a value."""
    return Option(*names, metavar=metavar, help=help_text, show_default=False)


_RATINGS_HELP = "Ratings or events: delimited text, Parquet, JSON Lines or a directory."
_MODEL_HELP = (
    f"One of {', '.join(specs.MODELS)}; by default {specs.DEFAULT_MODEL}. "
    "`fastrec models NAME` lists its parameters."
)
_MODEL = make_option("NAME[:PARAMETER=VALUE,...]", _MODEL_HELP, "--model", "-m")
_SET = make_option("PARAMETER=VALUE", "Set it in each model that has it. Repeatable.", "--set")
_MEMBER = make_option("NAME[:...]", "A member of the model `ensemble`. Repeatable.")

ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file that `fastrec train` wrote.")]
RatingsFile = Annotated[str, Argument(metavar="DATA", help=_RATINGS_HELP)]
AsJson = Annotated[bool, Option("--json", help="Print JSON, not tables.")]
Threads = Annotated[int | None, make_option("N", "The thread count; by default all cores.")]


@dataclass
class ComputeOptions:
    threads: Threads = None
    scheduler: Annotated[str | None, make_option("ADDRESS", "Run on this Dask scheduler.")] = None

    def connect_cluster(self) -> AbstractContextManager[object]:
        return nullcontext() if self.scheduler is None else connect(self.scheduler)

    def load_model(self, path: str) -> Model:
        """Load a model and replace its `n_threads`, which was chosen for the training machine."""
        model: Model = load(path)
        return model.set_params(n_threads=self.threads)


@dataclass
class ModelOptions:
    model: Annotated[list[str] | None, _MODEL] = None
    settings: Annotated[list[str] | None, _SET] = None
    study: Annotated[bool, Option("--study", help="Use the study's preset, as NAME:study.")] = False
    member: Annotated[list[str] | None, _MEMBER] = None

    @property
    def model_specs(self) -> list[str]:
        return self.model or ["ensemble" if self.member else specs.DEFAULT_MODEL]

    @property
    def is_default(self) -> bool:
        return not (self.model or self.member)

    def choose_factor_model(self, rows: FeedbackBase) -> None:
        """Replace the default, which tunes itself and needs the histories, by a plain model."""
        self.model = ["bayesian" if hasattr(rows, "rating_scale") else "als"]
        print_status(
            f"Using --model {self.model[0]}, since the default does not take these options"
        )

    def has_foreign_settings(self, texts: list[str] | None = None) -> bool:
        """Whether no model is named, and --set or `texts` has a name that the default lacks."""
        names = specs.split_settings(self.settings or []) | specs.split_settings(texts or [])
        return self.is_default and not names.keys() <= {
            *specs.list_setting_names(specs.DEFAULT_MODEL)
        }

    def build_model(self, threads: int | None) -> Model:
        if (count := len(self.model_specs)) > 1:
            raise ArgumentValueError(f"Expected one --model, not {count}; use --member to combine")
        return self.build_models(self.model_specs, threads)[0]

    def build_models(self, model_specs: list[str], threads: int | None) -> list[Model]:
        """Apply each --set to the models that have it. If none has, the first model rejects it."""
        names = [specs.get_model_name(spec) for spec in model_specs]
        if self.member and "ensemble" not in names:
            raise ArgumentValueError("--member requires --model ensemble")
        shared = specs.split_settings([*(self.settings or []), *[specs.STUDY] * self.study])
        if shared and not model_specs:
            raise ArgumentValueError(f"Cannot set {', '.join(shared)} on a saved model")
        accepted = [shared.keys() & specs.list_setting_names(name) for name in names]
        unmatched = shared.keys() - set().union(*accepted)
        models = []
        for spec, name, keys in zip(model_specs, names, accepted, strict=True):
            params: dict[str, object] = {"n_threads": threads}
            if name == "ensemble" and self.member:
                params["members"] = [specs.build_model(member, {}) for member in self.member]
            settings = {key: shared[key] for key in keys | unmatched}
            models.append(specs.build_model(spec, settings, **params))
        return models
