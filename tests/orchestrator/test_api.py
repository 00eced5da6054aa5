import inspect

from orchestrator import api


def test_the_signatures_can_be_inspected_as_notebooks_do():
    assert "coord" in inspect.signature(api.Model.predict).parameters
    assert "exported" in inspect.signature(api.Model).parameters
