import re

import pytest

from tvseg.errors import BadOption
from tvseg.export.registry import FORMATS
from tvseg.jobs.registry import OPERATIONS


@pytest.fixture(scope="module")
def paths(client):
    return client.get("/openapi.json").json()["paths"]


def get_parameters(paths, route):
    return {entry["name"]: entry for entry in paths[f"/{route}"]["post"]["parameters"]}


@pytest.mark.parametrize("route", OPERATIONS)
def test_document_lists_exactly_the_accepted_options(paths, route):
    operation, accepted = OPERATIONS[route], set()
    if operation.caches_image:
        accepted.add("image_id")
    for selector, registry in operation.choices.items():
        for name, entry in registry.items():
            if getattr(entry, "get_install_hint", lambda: None)():
                accepted |= set(entry.params.model_fields)
                continue
            with pytest.raises(BadOption) as rejection:
                operation.parse_job({selector: name, "unknown": "1"})
            accepted |= set(re.findall(r"\w+", str(rejection.value).rpartition(":")[2]))
    assert set(get_parameters(paths, route)) == accepted


@pytest.mark.parametrize("route", OPERATIONS)
def test_every_option_has_description_and_type_but_no_default(paths, route):
    for entry in get_parameters(paths, route).values():
        assert len(entry["description"]) > 15
        assert "None" not in entry["description"]
        assert "type" in entry["schema"]
        assert "default" not in entry["schema"]


def test_option_description_names_its_methods(paths):
    assert get_parameters(paths, "segment")["k"]["description"].startswith("`method=gbs`")


def test_binary_and_error_responses_are_declared(paths):
    responses = paths["/segment"]["post"]["responses"]
    assert set(responses["200"]["content"]) == {entry.media_type for entry in FORMATS.values()}
    problem = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for status in "413", "415", "422", "500", "503", "507":
        assert responses[status]["content"] == problem


def test_docs_page_loads_only_local_resources(client):
    page = client.get("/docs").text
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(links) == 3
    assert all(link.startswith("/") and client.get(link).is_success for link in links)
