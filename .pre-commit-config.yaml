# The hooks run the tools that `make lint` installs in .venv, so they download nothing.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --force-exclude
        language: unsupported
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: unsupported
        types_or: [python, pyi]
      - id: cython-lint
        name: cython-lint
        # cython-lint looks up pycodestyle on PATH.
        entry: sh -c 'PATH="$PWD/.venv/bin:$PATH" exec cython-lint "$@"' cython-lint
        language: unsupported
        files: \.(pyx|pxd|pxi)$
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: unsupported
        files: ^(fastrec/.*\.pyi?|pyproject\.toml)$
        pass_filenames: false
      - id: lint-imports
        name: lint-imports
        entry: .venv/bin/lint-imports
        language: unsupported
        files: ^(fastrec/.*\.py|pyproject\.toml)$
        pass_filenames: false
