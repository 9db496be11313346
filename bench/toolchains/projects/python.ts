import { editGreeting, type Project } from "./project.ts";

export const PIP_INSTALL = "pip install --quiet --no-cache-dir";
const RUFF = "ruff==0.17.8";
const PYTEST = "pytest==9.2.0";

const venvWith = (specs: string): string => `python3 -m venv .venv\n.venv/bin/${PIP_INSTALL} ${specs}`;
const installTool = (name: string, version: string): string => `python3 -m venv ~/.local/${name}
~/.local/${name}/bin/${PIP_INSTALL} ${name}==${version}
mkdir -p ~/.local/bin && ln -s ../${name}/bin/${name} ~/.local/bin/`;

const sources = {
  ".gitignore": ".venv\n__pycache__\n",
  "greet.py": 'def greet(name):\n    return "hello " + name\n',
  "test_greet.py": `from greet import greet


def test_greeting_can_be_saved(tmp_path):
    (tmp_path / "greeting").write_text(greet("you"))
    assert (tmp_path / "greeting").read_text().endswith(" you")
`,
};
export const python = {
  needs: ["python3"],
  edit: editGreeting("greet.py"),
  // pytest pads its last line, which holds a time, to the screen's width.
  varyingOutput: [/^=+ | =+$/gm],
  // Both hold their source's time.
  varyingContent: /\.pyc$|^\.ruff_cache\/[\d.]+\//,
};

export const PYTHON: Record<string, Project> = {
  pytest: {
    title: "pytest and ruff in a venv",
    ...python,
    files: sources,
    install: venvWith(`${PYTEST} ${RUFF}`),
    checks: [".venv/bin/ruff check", ". .venv/bin/activate && pytest"],
  },
  uv: {
    title: "pytest under uv",
    ...python,
    files: {
      ...sources,
      "pyproject.toml": `[project]
name = "greeter"
version = "1.0.0"
requires-python = ">=3.10"
[dependency-groups]
dev = ["${PYTEST}"]
`,
    },
    install: `${installTool("uv", "0.13.15")}\nuv sync --no-python-downloads`,
    checks: ["uv run pytest"],
  },
  "pre-commit": {
    title: "pre-commit, ruff",
    ...python,
    files: {
      ...sources,
      ".pre-commit-config.yaml": `repos:
  - repo: local
    hooks:
      - { id: lint, name: lint, entry: .venv/bin/ruff check, language: system, types: [python] }
      - { id: format, name: format, entry: .venv/bin/ruff format --check, language: system, types: [python] }
      - { id: debugger, name: no debugger, entry: breakpoint, language: pygrep, types: [python] }
`,
    },
    install: `${installTool("pre-commit", "4.7.0")}\n${venvWith(RUFF)}\npre-commit install\nrm -rf ~/.cache`,
    checks: ["pre-commit run --all-files"],
  },
};
