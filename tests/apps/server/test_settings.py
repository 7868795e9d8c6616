import argparse
from pathlib import Path

import pytest

from monai_fbw.apps.server.options import add_arguments, run_command
from monai_fbw.apps.server.settings import Destination, Settings, parse_destination
from monai_fbw.errors import UsageError

TOKEN = "0123456789abcdef"


def test_settings_default_to_loopback():
    settings = Settings(Path("data"))
    assert (settings.host, settings.dicom_host) == ("127.0.0.1", "127.0.0.1")


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"host": "0.0.0.0"}, "--token-file"),
        ({"host": ""}, "--token-file"),
        ({"host_names": ("fbw.example",)}, "--token-file"),
        ({"host": "0.0.0.0", "token": TOKEN}, "--host-name"),
        ({"token": "short"}, "at least 16"),
        ({"token": ""}, "at least 16"),
        ({"dicom_host": "0.0.0.0", "token": TOKEN}, "--allow-ae"),
        ({"calling_ae_titles": (" ",)}, "AE title"),
        ({"ae_title": "A" * 17}, "AE title"),
        ({"auto_send": True}, "--send-to"),
        ({"study_timeout_s": float("nan")}, "--study-timeout"),
        ({"port": 65536}, "--port"),
    ],
)
def test_settings_refuse_unsafe_or_invalid_values(options, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        Settings(Path("data"), **options)


def test_settings_accept_network_addresses_with_access_control():
    network = {"host": "0.0.0.0", "dicom_host": "0.0.0.0", "host_names": ("fbw.example",)}
    assert TOKEN not in repr(Settings(Path("data"), token=TOKEN, calling_ae_titles=("US1",), **network))


def test_parse_destination_reads_title_host_and_port():
    assert parse_destination("MY PACS@pacs.example:104") == Destination("MY PACS", "pacs.example", 104)
    assert parse_destination("PACS@[::1]:4242") == Destination("PACS", "::1", 4242)


@pytest.mark.parametrize("text", ["pacs.example:104", "PACS@pacs.example", "PACS@host:0", "A\\B@host:104"])
def test_parse_destination_refuses_other_forms(text):
    with pytest.raises(UsageError):
        parse_destination(text)


def test_run_command_passes_every_option(tmp_path, monkeypatch):
    served = []
    monkeypatch.setattr("monai_fbw.apps.server.application.run_server", served.append)
    (tmp_path / "token").write_text(f"{TOKEN}\r\n", encoding="utf-8-sig")
    add_arguments(parser := argparse.ArgumentParser())
    arguments = (
        "data --port 1 --dicom-port 2 --ae-title X --send-to P@h:3 --auto-send --study-timeout 0.5 --allow-ae US"
    )
    assert run_command(**vars(parser.parse_args([*arguments.split(), "--token-file", str(tmp_path / "token")]))) == 0
    assert served == [
        Settings(
            Path("data"),
            port=1,
            dicom_port=2,
            ae_title="X",
            send_to=Destination("P", "h", 3),
            auto_send=True,
            study_timeout_s=0.5,
            calling_ae_titles=("US",),
            token=TOKEN,
        )
    ]
