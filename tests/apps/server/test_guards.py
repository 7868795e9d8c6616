from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from monai_fbw.apps.server.application import create_application

pytestmark = pytest.mark.slow

TOKEN = "0123456789abcdef"
PATH_VALUES = {"study_id": "a", "card_id": "a", "file_name": "a", "frame": "0", "name": "page.css"}


@pytest.fixture
def application(services):
    settings = replace(services.settings, token=TOKEN, host_names=("fbw.example",))
    return create_application(replace(services, settings=settings))


@pytest.fixture
def browser_client(application):
    """Calls the application in this process, with no socket."""
    return TestClient(application, "http://fbw.example:8080", follow_redirects=False)


@pytest.fixture
def endpoints(application):
    """The (method, path) of every route."""
    paths = application.openapi()["paths"]
    endpoints = [(method, path.format(**PATH_VALUES)) for path, methods in paths.items() for method in methods]
    assert ("post", "/studies/a/send") in endpoints
    return endpoints


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://fbw.example:9000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"}, 403),
        ({"host": "other.example", "origin": "http://other.example"}, 421),
        ({"host": "fbw.example.other.example"}, 421),
        ({"authorization": f"Bearer {TOKEN}x", "cookie": f"fbw_session={TOKEN}"}, 401),
    ],
)
def test_guards_refuse_on_every_route(browser_client, endpoints, headers, expected_status):
    public_paths = ("/login", "/static/page.css") if expected_status == 401 else ()
    statuses = {
        browser_client.request(method, path, headers={"authorization": f"Bearer {TOKEN}"} | headers).status_code
        for method, path in endpoints
        if path not in public_paths
    }
    assert statuses == {expected_status}


def test_guards_allow_a_link_from_another_site_but_not_a_form(client):
    headers = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert client.get("/", headers=headers).status_code == 200
    assert client.post("/uploads", headers=headers).status_code == 403


def test_guards_refuse_other_host_names_without_a_token(client):
    assert client.get("/", headers={"host": "other.example"}).status_code == 421
    assert client.get("/", headers={"host": "[::1]:8080"}).status_code == 200


def test_sign_in_opens_the_pages_with_the_right_token(browser_client):
    assert browser_client.get("/", headers={"accept": "text/html"}).headers["location"] == "/login"
    assert browser_client.post("/login", data={"token": "wröng"}).status_code == 401
    cookie = browser_client.post("/login", data={"token": f" {TOKEN} "}).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert TOKEN not in cookie
    response = browser_client.get("/")
    assert (response.status_code, response.headers["cache-control"]) == (200, "no-store")
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


def test_request_bodies_have_size_limits(browser_client, services):
    browser_client.headers["authorization"] = f"Bearer {TOKEN}"
    assert browser_client.post("/uploads", files={"files": ("a", bytes(2 * 10**6))}).status_code == 200
    assert browser_client.post("/uploads", files={"files": ("a", bytes(6 * 10**6))}).status_code == 413
    assert browser_client.post("/studies/a/dates", json={"ga": " " * 2 * 10**6}).status_code == 413
