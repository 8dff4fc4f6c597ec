import re

import pytest

from bsimon.core.span import Span
from bsimon.monitor.config.load import load_config, load_server
from bsimon.monitor.config.values import Address
from bsimon.monitor.errors import UserError
from tests.support.programs import ROOT

MONITOR = "monitors:\n  - name: pumps\n    source: {type: http}\n"
SECRET = "hunter2swordfish"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "bsimon.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "bsimon.yaml")

    return load


@pytest.fixture
def complaint(load):
    def complaint(text):
        with pytest.raises(UserError) as raised:
            load(text)
        assert "\n" not in str(raised.value)
        return str(raised.value)

    return complaint


def test_the_parts_that_a_command_does_not_use_need_no_secrets(tmp_path, monkeypatch):
    monkeypatch.delenv("UNSET", raising=False)
    path, hook = tmp_path / "bsimon.yaml", 'notify: [{type: webhook, url: "${UNSET}"}]\n'
    path.write_text(MONITOR + hook)
    assert load_config(path, without=("notify",)).monitors[0].name == "pumps"
    with pytest.raises(UserError, match="UNSET is not set"):
        load_config(path)
    path.write_text("listen: 127.0.0.1:81\n" + MONITOR.replace("http}", 'http, token: "${UNSET}"}') + hook)
    assert load_server(path).listen == Address("127.0.0.1", 81)
    path.write_text("lisen: 127.0.0.1:81\n" + MONITOR)
    with pytest.raises(UserError, match="the nearest known key is 'listen'"):
        load_server(path)


def test_a_name_and_a_source_are_enough(load):
    config = load(MONITOR + "    window:\n")
    assert config.listen == Address("127.0.0.1", 19464)
    assert config.monitors[0].window.size is None
    assert config.monitors[0].alerts.false_alarm_rate == 0.001


def test_values_get_the_types_of_the_schema(load):
    monitor = load(
        MONITOR + "    window: {size: 10m, step: 30s}\n    baseline: {size: 2000}\n"
        "    regimes: {method: auto, count: auto, components: 2}\n"
        "    alerts: {false_alarm_rate: 1e-2, for: 5, stale_after: auto}\n"
    ).monitors[0]
    assert (monitor.window.size, monitor.baseline.size) == (Span(600 * 10**9, timed=True), Span(2000))
    assert (monitor.regimes.count, monitor.regimes.components) == (None, 2)
    assert (monitor.alerts.false_alarm_rate, monitor.alerts.sustain) == (0.01, Span(5))


def test_names_that_yaml_would_take_for_something_else_stay_text(load):
    monitor = load(
        "monitors:\n  - name: 007\n    source: {type: http}\n    format: {header: no}\n"
        "    fields: {key: no, state: on, features: [1, 1.10, 0x1F, null, 12:30, 2024-01-01]}\n"
    ).monitors[0]
    assert (monitor.name, monitor.fields.key, monitor.fields.state) == ("007", "no", "on")
    assert monitor.fields.features == ("1", "1.10", "0x1F", "null", "12:30", "2024-01-01")
    assert monitor.format.header is False


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    assert load(MONITOR.replace("\n", "\r\n"), encoding) == load(MONITOR)


def test_monitors_share_settings_through_anchors(load):
    first, second = load(
        "monitors:\n  - &a {name: a, source: {type: http}, window: {size: 50}}\n  - {<<: *a, name: b}\n"
    ).monitors
    assert (second.name, second.window) == ("b", first.window)


def test_paths_are_relative_to_the_file(load, tmp_path):
    (tmp_path / "healthy.csv").touch()
    text = MONITOR.replace("type: http", "type: file, path: logs/a.csv") + "    baseline: {file: healthy.csv}"
    monitor = load(text).monitors[0]
    assert (monitor.source.path, monitor.baseline.file) == (tmp_path / "logs/a.csv", tmp_path / "healthy.csv")


@pytest.mark.parametrize(
    ("text", "address"),
    [("9000", ("127.0.0.1", 9000)), (":9000", ("", 9000)), ("'[::1]:9000'", ("::1", 9000))],
)
def test_forms_of_the_listening_address(load, text, address):
    assert load(f"listen: {text}\n{MONITOR}").listen == Address(*address)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MONITOR + "    windw: {size: 5}", "line 4: unknown key 'windw' in monitors[0]; .* 'window'"),
        (MONITOR + "    alerts:\n      fro: 5s", "line 5: unknown key 'fro' .* nearest known key is 'for'"),
        (MONITOR + "    step: 5", "line 4: unknown key 'step' .* monitors.window.step"),
        (MONITOR + "    windw:", "line 4: unknown key 'windw'"),
        (MONITOR.replace("http", "file, pth: a"), "line 3: unknown key 'pth' .* 'path'"),
        (MONITOR.replace("type", "typ"), "line 3: unknown key 'typ' .* 'type'"),
        (MONITOR.replace("monitors", "monitor"), "line 1: unknown key 'monitor'; .* 'monitors'"),
        (MONITOR.replace("http", "htp"), "line 3: .* 'htp' is unknown; use one of .*'http'"),
        (MONITOR.replace("http", "file"), "line 3: monitors[0].source.path: is required"),
        (MONITOR.replace("{type: http}", "http"), "line 3: .* must hold keys and values .type."),
        (MONITOR.replace("pumps", "a/b"), "line 2: monitors[0].name: must start with"),
        (MONITOR + "    name: other", "line 4: 'name' is given twice; it is also on line 2"),
        (MONITOR + "  - {name: pumps, source: {type: http}}", "line 4: two monitors are named 'pumps'"),
        (MONITOR.replace("http", "stdin") + "  - {name: b, source: {type: stdin}}", "line 4: only one"),
        (MONITOR + "    window: {size: 10 parsecs}", "line 4: monitors[0].window.size: '10 parsecs' is"),
        (MONITOR + "    window: {size: 10, step: 20}", "line 4: .* longer than the window"),
        (MONITOR + "    window: 10m", "line 4: .* must hold keys and values .size, step."),
        (MONITOR + "    alerts: {stale_after: 300}", "needs a unit of time"),
        (MONITOR + "    alerts: {false_alarm_rate: 5}", "false_alarm_rate: must be less than 1"),
        (MONITOR + "    alerts: {false_alarm_rate: nan}", "false_alarm_rate: must be"),
        (MONITOR + "    regimes: {count: many}", "count: must be a whole number"),
        (MONITOR + "    regimes: {method: magic}", "method: must be one of auto, .*kmeans"),
        (MONITOR + "    baseline: {file: gone.csv}", "line 4: .* cannot read .*gone.csv: No such file"),
        (MONITOR + "\twindow: {}", "line 4: not valid YAML: indent with spaces"),
        (MONITOR + "listen: somewhere", "line 4: listen: must be HOST:PORT"),
        (MONITOR + "token: ${BSIMON_UNSET}", "line 4: the environment variable BSIMON_UNSET is not set"),
        (MONITOR + "hosts: [${A}]", "line 4: .* a variable needs quotes"),
        ("", "monitors: is required"),
        ("monitors: []", "monitors: must not be empty"),
        ("a,b\n1,2\n", "the config: must hold keys and values"),
        ("a: &a [*a]", "nested more than 20 deep"),
        ("a: &a {<<: *a}", "nested more than 20 deep"),
        pytest.param("[" * 5000, "nested more than 20 deep", id="brackets"),
        pytest.param("#" * (2 << 20), "larger than 1 MiB", id="large"),
    ],
)
def test_a_mistake_gets_one_line_that_says_where_and_what(complaint, text, message):
    assert re.search(message.replace("[0]", r"\[0\]"), complaint(text))


def test_aliases_cannot_expand_without_bound(complaint):
    levels = [f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 9)}]" for n in range(12)]
    assert "expands to more than" in complaint("\n".join(["k0: &k0 x", *levels]))


def test_variables_are_values_and_never_yaml(load, monkeypatch):
    monkeypatch.setenv("KEY", "a: [b] #c")
    monitor = load(MONITOR + '    fields: {key: "x${KEY}", state: "$${KEY}"}').monitors[0]
    assert (monitor.fields.key, monitor.fields.state) == ("xa: [b] #c", "${KEY}")


@pytest.mark.parametrize("token", [SECRET, '"${TOKEN}"', "{file: token.txt}"])
def test_a_secret_is_read_but_not_shown(load, tmp_path, monkeypatch, token):
    monkeypatch.setenv("TOKEN", SECRET)
    (tmp_path / "token.txt").write_text(SECRET + "\n")
    config = load(f"token: {token}\n{MONITOR}")
    assert config.token.get_secret_value() == SECRET
    assert SECRET not in repr(config)


@pytest.mark.parametrize(
    "line",
    [
        f"tokn: {SECRET}",
        f"token: [{SECRET}]",
        f"token: {{{SECRET}}}",
        f"token: '{SECRET}",
        f"token: *{SECRET}",
        f"token: !{SECRET}",
        f"token: {SECRET}: x",
        f"token:{SECRET}: x",
        '    window: {size: "${TOKEN}"}',
        '    baseline: {file: "${TOKEN}"}',
        '    fields: {timezone: "${TOKEN}"}',
        '  - {name: b, source: {type: "${TOKEN}"}}',
    ],
)
def test_an_error_never_quotes_a_secret(complaint, monkeypatch, line):
    monkeypatch.setenv("TOKEN", SECRET)
    assert SECRET not in complaint(MONITOR + line)


@pytest.mark.parametrize("blank", ["", " "])
def test_an_empty_token_is_an_error_and_not_an_open_door(complaint, monkeypatch, blank):
    monkeypatch.setenv("TOKEN", blank)
    assert "token: is empty" in complaint(MONITOR + 'token: "${TOKEN}"')


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.name)
def test_the_examples_are_valid(path, monkeypatch):
    monkeypatch.setenv("BSIMON_TOKEN", SECRET)
    assert load_config(path).monitors


def test_the_example_in_the_manual_is_valid(load):
    page = (ROOT / "docs/configuration.md").read_text()
    assert load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]).monitors


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ("type: mqtt, password: ab,QZXJ", "comma needs quotes"),
        ("type: mqtt, password: ab, QZXJ , topic: a", "comma needs quotes"),
        ("type: mqtt, password: ab,QZXJ,QZXJ", "comma needs quotes"),
        ("type: mqtt, password: ab,QZXJ: x", "comma needs quotes"),
        ("password: ab,QZXJ: x", "comma needs quotes"),
        ("type: mqtt, url: mqtt://ann:ab,QZXJ@host", "comma needs quotes"),
        ("type: kafka, options: {sasl.password: ab,QZXJ}", "comma needs quotes"),
        ('type: mqtt, password: "ab${QZXJ}"', "literal ${"),
        ('type: mqtt, pasword: "ab${QZXJ}"', "literal ${"),
        ('type: kafka, options: {sasl.password: "${QZXJ}ab"}', "literal ${"),
        ('type: mqtt, password: "ab\\QZXJ"', "single quotes"),
        ("type: mqtt, password: @QZXJ", "cannot start"),
        ("type: http, token: &QZXJ", "needs quotes"),
    ],
)
def test_a_secret_that_yaml_takes_apart_is_not_shown_in_part(complaint, settings, hint):
    message = complaint(f"monitors:\n  - name: a\n    source: {{{settings}}}").partition("line 3: ")[2]
    assert hint in message
    assert not set(message) & set("QZXJ@")


def test_a_variable_that_is_a_whole_secret_or_part_of_a_path_is_named(complaint):
    assert "QZXJ is not set" in complaint(MONITOR + 'token: "${QZXJ}"')
    assert "QZXJ is not set" in complaint(MONITOR + 'state_dir: "${QZXJ}/state"')
