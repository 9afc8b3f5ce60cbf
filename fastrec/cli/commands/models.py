import inspect
import re
from typing import Annotated

from typer import Argument

from fastrec.cli import specs
from fastrec.cli.terminal import print_table

# A docstring section about the Python interface, up to the next section.
_API_SECTION = re.compile(r"(?s)\n\n(Attributes|Examples|See Also)\n-+\n.*?(?=\n\n[\w ]+\n--|\Z)")


def run_command(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="The model to describe.")] = None,
) -> None:
    """List the models, or describe one and its parameters."""
    if name is None:
        print_table(["name", "class", "summary"], map(_summarize_model, specs.MODELS), (0, 1, 2))
        print(f"\nThe default is {specs.DEFAULT_MODEL}. For parameters: fastrec models NAME")
        return
    cls = specs.get_model_class(name)
    print(f"{name} ({cls.__name__})\n\n{_API_SECTION.sub('', str(inspect.getdoc(cls)))}\n")
    defaults = cls().get_params()
    rows = [
        (parameter, specs.format_value(defaults[parameter]), specs.describe_types(types))
        for parameter, types in specs.get_parameter_types(cls).items()
    ]
    if rows:
        print_table(["parameter", "default", "type"], rows, text_columns=(0, 1, 2))
        print(f"\nSet them with --model {name}:PARAMETER=VALUE,... or --set PARAMETER=VALUE")
    else:
        print("It has no parameters.")


def _summarize_model(name: str) -> tuple[str, str, str]:
    cls = specs.get_model_class(name)
    summary = " ".join(str(inspect.getdoc(cls)).partition("\n\n")[0].split())
    return name, cls.__name__, "The most accurate preset." if name == "best" else summary
