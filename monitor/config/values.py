"""Kinds of value that several sections use."""

import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, PlainValidator, SecretStr, ValidationInfo


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


def _existing(path: Path) -> Path:
    try:
        path.open("rb").close()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    return path


def _secret(value: object, info: ValidationInfo) -> object:
    if isinstance(value, dict):
        if set(value) != {"file"}:
            raise ValueError("must be text, or {file: PATH}")
        path = _existing(_beside_config(Path(str(value["file"])), info))
        value = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not str(value).strip():
        raise ValueError("is empty")
    return value


def parse_state_folder(value: object, base: Path = Path()) -> Path | Literal["none"]:
    if not isinstance(value, str | Path) or not str(value).strip():
        raise ValueError("must be a path, or none")
    return "none" if str(value).lower() in ("none", "false", "off") else base / Path(value).expanduser()


def _state_folder(value: object, info: ValidationInfo) -> Path | Literal["none"]:
    return parse_state_folder(value, _beside_config(Path(), info))


def _none_if_auto(value: object) -> object:
    return None if str(value).lower() in ("auto", "all") else value


ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
"""Relative to the config file, or to the working directory if there is none."""
ExistingFile = Annotated[ConfigPath, AfterValidator(_existing)]
StateFolder = Annotated[Path | Literal["none"], PlainValidator(_state_folder)]
Secret = Annotated[SecretStr, BeforeValidator(_secret)]
OrAuto = BeforeValidator(_none_if_auto)


@dataclass(frozen=True)
class Address:
    host: str
    """Empty for every interface."""
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def parse_address(value: object) -> Address:
    """Read `HOST:PORT`, `[IPV6]:PORT`, `:PORT` for every interface, or `PORT` for loopback."""
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]:|([\w.-]*):)?([0-9]{1,5})", str(value).strip())
    if not match or int(match[3]) > 65_535:
        raise ValueError("must be HOST:PORT, such as 127.0.0.1:19464, with a port up to 65535")
    return Address(match[1] or ("127.0.0.1" if match[2] is None else match[2]), int(match[3]))


ListenAddress = Annotated[Address, PlainValidator(parse_address)]
