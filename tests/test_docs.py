import doctest
import importlib
import inspect
import re

import pytest
from making import ROOT

import stainsight as ss
from stainsight.cli import main

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_EXAMPLES = [
    path for path in ROOT.glob("src/stainsight/**/*.py") if ">>> " in path.read_text("utf-8")
]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text("utf-8")],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)), {})


@pytest.mark.parametrize("path", sorted(WITH_EXAMPLES), ids=lambda path: path.name)
def test_the_docstring_examples_run(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT / "src").with_suffix("").parts))
    failed, attempted = doctest.testmod(module)
    assert (failed, attempted > 0) == (0, True)


def test_the_parameter_reference_is_current(capsys):
    main(["parameters"])
    assert capsys.readouterr().out == (ROOT / "docs/parameters.md").read_text("utf-8")


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_every_public_name_documents_its_parameters_and_result():
    lacking = []
    for name in ss.__all__:
        public = getattr(ss, name)
        text = inspect.getdoc(public) or ""
        sections = set(re.findall(r"^(\w+)\n---+$", text, re.M))
        if inspect.isfunction(public):
            signature = inspect.signature(public)
            lacking += [
                f"{name}: {parameter}"
                for parameter in signature.parameters
                if parameter not in text
            ]
            if signature.return_annotation is not None and "Returns" not in sections:
                lacking.append(f"{name}: Returns")
        if callable(public) and not sections:
            lacking.append(name)
    assert lacking == []
