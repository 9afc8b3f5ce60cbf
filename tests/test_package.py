"""The names that `import fastrec` provides."""

import subprocess
import sys

import pytest

import fastrec


@pytest.mark.parametrize(
    "name", ["data.read_history", "models.Model", "evaluation.evaluate", "metrics.rmse"]
)
def test_a_submodule_is_an_attribute_after_a_bare_import(name):
    subprocess.run([sys.executable, "-c", f"import fastrec; fastrec.{name}"], check=True)


@pytest.mark.parametrize(("n_factors", "builtin_type"), [(-1, ValueError), ("4", TypeError)])
def test_an_input_error_is_also_the_builtin_type(n_factors, builtin_type):
    with pytest.raises(fastrec.InputError, match="n_factors") as raised:
        fastrec.SGDFactorization(n_factors=n_factors).fit(fastrec.Ratings([1], [1], [1]))
    assert isinstance(raised.value, builtin_type)
