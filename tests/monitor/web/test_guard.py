from base64 import b64encode

import pytest
from aiohttp.test_utils import make_mocked_request

from bsimon.monitor.config.service import Config
from bsimon.monitor.web.guard import refusal_of
from bsimon.monitor.web.server import ROUTES

ALLOWED = None
OPEN = {"listen": "0.0.0.0:19464"}
TOKEN = {"token": "sésame"}
BEARER = {"Authorization": "Bearer sésame"}


def basic(login):
    return {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}


@pytest.mark.parametrize(
    ("settings", "method", "headers", "status"),
    [
        ({}, "POST", {}, ALLOWED),
        ({}, "POST", {"Host": "localhost:19464"}, ALLOWED),
        ({}, "POST", {"Host": "[::1]:19464"}, ALLOWED),
        ({}, "POST", {"Origin": "http://127.0.0.1:19464", "Sec-Fetch-Site": "same-origin"}, ALLOWED),
        ({}, "POST", {"Origin": "https://other.example"}, 403),
        ({}, "POST", {"Origin": "http://127.0.0.1:8000"}, 403),
        ({}, "POST", {"Origin": "null"}, 403),
        ({}, "POST", {"Sec-Fetch-Site": "same-site"}, 403),
        ({}, "GET", {"Sec-Fetch-Site": "cross-site"}, ALLOWED),
        ({}, "POST", {"Host": "rebound.example:19464", "Origin": "http://rebound.example:19464"}, 403),
        ({}, "GET", {"Host": "rebound.example:19464"}, 403),
        ({}, "GET", {"Host": "127.0.0.1.rebound.example"}, 403),
        ({}, "GET", {"Host": "[broken"}, 403),
        ({"hosts": ["Proxy.example"]}, "GET", {"Host": "proxy.example"}, ALLOWED),
        (TOKEN, "POST", {}, 401),
        (TOKEN, "GET", {}, ALLOWED),
        (OPEN, "GET", {"Host": "plant.example"}, ALLOWED),
        (OPEN, "POST", {}, 403),
        ({"listen": ":19464"}, "POST", BEARER, 403),
        (OPEN | TOKEN, "POST", {}, 401),
        (OPEN | TOKEN, "GET", BEARER, ALLOWED),
        (OPEN | TOKEN, "GET", basic("anyone:sésame"), ALLOWED),
        (OPEN | TOKEN, "GET", basic("sésame:other"), 401),
        (OPEN | TOKEN, "GET", {"Authorization": "Basic é"}, 401),
        (OPEN | TOKEN, "POST", basic(":sésame"), ALLOWED),
        (OPEN | TOKEN, "POST", basic(":sésame") | {"Sec-Fetch-Site": "cross-site"}, 403),
        (OPEN | TOKEN, "POST", {"Authorization": "Bearer sesame"}, 401),
        (OPEN | TOKEN, "POST", BEARER | {"Host": "plant.example"}, ALLOWED),
        (OPEN | TOKEN, "POST", BEARER | {"Origin": "https://other.example"}, 403),
    ],
)
def test_who_may_do_what(settings, method, headers, status):
    config = Config.model_validate({"monitors": [{"name": "a", "source": {"type": "http"}}], **settings})
    request = make_mocked_request(method, "/", {"Host": "127.0.0.1:19464", **headers})
    assert getattr(refusal_of(request, config), "status", ALLOWED) == status


def test_beyond_loopback_only_metrics_and_probes_are_read_without_the_token():
    config = Config.model_validate({"monitors": [{"name": "a", "source": {"type": "http"}}], **OPEN, **TOKEN})
    paths = [route.path for route in ROUTES if route.method == "GET"]
    open_paths = [path for path in paths if refusal_of(make_mocked_request("GET", path), config) is None]
    assert open_paths == ["/metrics", "/-/healthy", "/-/ready"] != paths
