"""Loading and overriding of the configuration."""

from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from activevision.cli.options import build_config
from activevision.config.schema import Config, load_config
from activevision.config.writer import read_settings_to_copy, write_config_file
from activevision.errors import InputError
from activevision.methods.store import BUILTIN_MODEL_DIRECTORY, MAX_MODEL_BYTES, read_model

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "config"
REFERENCE_YAML = (
    "grid: log-cartesian\nhead:\n  spec: visca:COM3\n  baud: 9600\n  invert_pan: true\ngaze:\n  dead_zone: 0.02\n"
)


@pytest.fixture
def write_config(tmp_path):
    """Return a function that writes text to rig.yaml and returns its path."""

    def write_file(text, encoding="utf-8"):
        path = tmp_path / "rig.yaml"
        path.write_bytes(text.encode(encoding))
        return path

    return write_file


def test_default_yaml_lists_every_setting_at_its_default():
    documented_defaults = yaml.safe_load((EXAMPLE_DIRECTORY / "default.yaml").read_bytes())
    assert documented_defaults == msgspec.json.decode(msgspec.json.encode(Config()))
    assert load_config(EXAMPLE_DIRECTORY / "default.yaml") == Config()


@pytest.mark.parametrize("path", sorted(EXAMPLE_DIRECTORY.glob("*.yaml")), ids=lambda path: path.name)
def test_example_configurations_load(path):
    assert isinstance(load_config(path), Config)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (REFERENCE_YAML, "utf-8-sig"),
        (REFERENCE_YAML, "utf-16"),
        ("# Caméra intégrée, 30°\n" + REFERENCE_YAML.replace(" ", "\N{NO-BREAK SPACE}"), "cp1252"),
        (REFERENCE_YAML.replace(" ", "\N{NO-BREAK SPACE}"), "utf-8"),
        (REFERENCE_YAML.replace("\n", "\r\n"), "utf-8"),
        (f"# Mon café\n---\n\n{REFERENCE_YAML}\ndisplay:\n  # mirror: true\n---\n", "utf-8"),
        (REFERENCE_YAML.replace("head", "Head").replace("dead_zone", "Dead-Zone").replace("log-c", "LOG_C"), "utf-8"),
        (REFERENCE_YAML.replace("9600", '"09600"').replace("0.02", "2e-2").replace("true", "Yes"), "utf-8"),
        (REFERENCE_YAML.replace("9600", "9600.0").replace("0.02", ".02") + "  hold_s:\n", "utf-8"),
        (REFERENCE_YAML.replace("  baud: 9600", "  <<: {baud: 9600, invert_pan: false}"), "utf-8"),
    ],
)
def test_load_config_accepts_encoding_and_spelling_variants(write_config, text, encoding):
    expected = load_config(write_config(REFERENCE_YAML))
    assert (expected.grid, expected.head.baud, expected.gaze.dead_zone) == ("log-cartesian", 9600, 0.02)
    assert load_config(write_config(text, encoding)) == expected


def test_load_config_returns_defaults_for_empty_file(write_config):
    assert load_config(write_config("# nothing yet\n")) == Config()


@pytest.mark.parametrize("name", ["0", "no", "12:30", "010"])
def test_string_setting_keeps_text_that_resembles_another_type(write_config, name):
    config = load_config(write_config(f"source: {name}\nhead: ptu:/dev/ttyUSB0\n"))
    assert (config.source.spec, config.head.spec) == (name, "ptu:/dev/ttyUSB0")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gaze:\n  deadzone: 1\n", "line 2: unknown key `gaze.deadzone`. Did you mean `gaze.dead_zone`"),
        ("gaze:\n  hold: 1\n", "Did you mean `gaze.hold_s`"),
        ("head:\nbaud: 9600\n", "line 2: unknown key `baud`. Did you mean `head.baud`"),
        ("gaze.face_size: 0.08\n", "write `gaze: {face_size: VALUE}`"),
        ("source: {width:1920}\n", "`source.width:1920`. Put a space after the colon"),
        ("zzz: 1\n", "The keys here are method, grid"),
        ("grid: log-polar\nGrid: log-cartesian\n", "already set on line 1"),
        ("gaze:\n  dead_zone: 0,02\n", "must be a number such as 2.5, not '0,02'"),
        ("gaze:\n  hold_s: nan\n", "must be a number"),
        ("gaze:\n  dead_zone: 12\n", "line 2: `gaze.dead_zone` is out of range"),
        ("gaze:\n  aim: [0,5, 0,5]\n", "a list of 2 values"),
        ("head:\n  baud: 96.5\n", "an integer"),
        ("head:\n  pan_limits_deg: [30, -30]\n", "lower limit first"),
        ("calibration:\n  pan: {delay_s: 0.1}\n", "`calibration.pan`.*widths_per_deg"),
        ("method: sift\n", "one of retina, signature, template"),
        ("head:\n\tbaud: 9600\n", "line 2.*not tabs"),
        ('model: "C:\\Users\\model.npz"\n', "single quotes"),
        ("- method\n", "a configuration must be lines of"),
        ("grid: log-polar\n---\ngrid: log-cartesian\n", "several YAML documents"),
        ("\0\1\2", "not text"),
        pytest.param("a: " + "[" * 5000, "nested too deeply", id="deep"),
        ("head: &again\n  <<: *again\n", "nested too deeply"),
        pytest.param("#" * 70_000, "too large", id="large"),
    ],
)
def test_load_config_names_cause_of_invalid_file(write_config, text, message):
    with pytest.raises(InputError, match=message):
        load_config(write_config(text))


def test_error_message_redacts_password(write_config):
    for text in ("gaze: rtsp://me:hunter2@camera/1\n", "source:\n  rtsp://me:hunter2@camera/1: 1\n"):
        with pytest.raises(InputError) as error:
            load_config(write_config(text))
        assert "hunter2" not in str(error.value)


def test_alias_expansion_is_bounded(write_config):
    value = "&a0 {baud: 9600}"
    for level in range(1, 30):
        value = f"&a{level} {{<<: [{value}, *a{level - 1}]}}"
    with pytest.raises(InputError, match="more than 10000 values"):
        load_config(write_config(f"head: {value}\n"))


def test_load_config_names_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read the configuration .*absent\.yaml"):
        load_config(tmp_path / "absent.yaml")


def test_model_path_is_relative_to_configuration_file(write_config, tmp_path):
    assert load_config(write_config("model: models/nose.npz\n")).model == str(tmp_path / "models" / "nose.npz")


def test_options_override_file_and_file_overrides_defaults(write_config):
    config = build_config(write_config(REFERENCE_YAML), grid="log-polar", head="visca:COM4")
    assert (config.grid, config.head.spec, config.head.baud) == ("log-polar", "visca:COM4", 9600)
    assert config.tracking == Config().tracking


def test_model_option_clears_method_and_grid_of_file(write_config):
    config = build_config(
        write_config("method: template\ngrid: log-cartesian\n"), model=BUILTIN_MODEL_DIRECTORY / "retina-log-polar.npz"
    )
    assert (config.method, config.grid) == (None, None)


def test_method_option_clears_only_model_of_another_method(write_config):
    path = write_config(f"model: '{BUILTIN_MODEL_DIRECTORY / 'retina-log-polar.npz'}'\n")
    assert build_config(path, method="template").model is None
    assert build_config(path, method="retina").model is not None


YAML_TOKENS = [
    "head",
    "gaze",
    "aim",
    "baud",
    "spec",
    "calibration",
    "pan",
    "model",
    ": ",
    "\n",
    "\n  ",
    "- ",
    "[",
    "]",
    ", ",
]
YAML_TOKENS += [
    "{",
    "}",
    "1",
    "1e999",
    "0x",
    "null",
    "&a ",
    "*a",
    "<<",
    "? ",
    "!!binary ",
    "'",
    '"',
    "\\",
    "~",
    "%",
    "|",
]


@settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(YAML_TOKENS), max_size=14).map("".join))
def test_load_config_raises_only_input_error_for_arbitrary_text(write_config, text):
    with suppress(InputError):
        assert isinstance(load_config(write_config(text)), Config)


def test_load_config_accepts_dict_of_sections():
    assert load_config({"tracking": {"memory_s": 5}}).tracking.memory_s == 5
    with pytest.raises(InputError, match="memroy_s"):
        load_config({"tracking": {"memroy_s": 5}})


def test_read_model_refuses_file_over_size_limit(tmp_path):
    with (tmp_path / "model.npz").open("wb") as file:
        file.truncate(MAX_MODEL_BYTES + 1)
    with pytest.raises(InputError, match="over 64 MB"):
        read_model(tmp_path / "model.npz")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Caméra intégrée", "Søren’s", "à la porte"])
def test_load_config_decodes_accented_value(write_config, name, encoding):
    assert load_config(write_config(f"source: {name}\n", encoding)).source.spec == name


def test_ca_file_is_relative_to_configuration_file(write_config, tmp_path):
    assert load_config(write_config("source:\n  ca_file: camera.pem\n")).source.ca_file == str(tmp_path / "camera.pem")


def test_copied_settings_name_same_ca_file_from_any_directory(write_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_config("source:\n  ca_file: camera.pem\n").relative_to(tmp_path)
    (tmp_path / "other").mkdir()
    write_config_file(copy_path := tmp_path / "other" / "rig.yaml", read_settings_to_copy(path, load_config(path)))
    assert load_config(copy_path).source.ca_file == str(tmp_path / "camera.pem")
