"""What the decoder of release 0.1.0 stored, in the present form."""

from typing import Any

import numpy as np

from bsimon.monitor.config.input import FormatConfig
from bsimon.monitor.inference.layout import of_header


def upgraded(state: dict[str, Any], fresh: dict[str, Any], format: FormatConfig) -> dict[str, Any]:
    """`fresh` is the state of a new decoder. The reader's part may be old while the rest is new."""
    state = fresh | state
    if "readers" in (old := state["reader"]):
        csv, json, influx = (old["readers"][name] for name in ("csv", "json", "influx"))
        header = (
            csv["lone_header"] or bytes.fromhex(state.get("heading", "")).decode(errors="replace").strip()
        )
        alone = of_header(header, format, None)
        csv = csv | {"layout": csv["layout"] or (alone and vars(alone))}
        current = "objects" if old["current"] == "json" and json["spread"] else old["current"]
        state["reader"] = (
            fresh["reader"]
            | old
            | {
                "delimited": csv,
                "measurements": [
                    {},
                    [],
                    influx["joined"] is not False or not influx["names"],
                    bool(influx["joined"]),
                ],
                "current": current,
                "splitter": old["readers"][old["current"] or "csv"]["splitter"] or [json["head"], 1, False],
                "waiting": influx["head"],
            }
        )
    if (old := state.get("interpreter")) and old["roles"]:
        # Its streams have their baselines, so nothing may now rename them or their features.
        state["has_read"], state["probation"] = True, [True, {}, []]
        state["driver"] = fresh["driver"] | {
            "found": [{"angles": {}}, *fresh["driver"]["found"][1:]],
            "dates": [{}, old["date_order"] if old["date_order"] in ("dmy", "mdy") else None],
            "open_keys": old["open_keys"],
            "clock": [state["assembler"]["clock"][0], {"": state["assembler"]["clock"][1]}],
            "joiner": (joiner := state["assembler"]["joiner"]) and _joiner(joiner),
        }
    return state


def _joiner(old: dict[str, Any]) -> dict[str, Any]:
    """It had a sensor for every stream and tag."""
    tags, keys, _ = map(len, old["names"])
    return old | {"owners": np.indices((keys, tags), np.int64).reshape(2, -1).T.tobytes().hex()}
