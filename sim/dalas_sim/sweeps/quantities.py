"""What a sweep's columns measure: their names in words, their units and their ranges."""

from __future__ import annotations

import math
from dataclasses import dataclass

from dalas_protocol.settings import describe_settings


@dataclass(frozen=True)
class Quantity:
    """A value times `scale` is in `unit`. `low` and `high` bound the values themselves."""

    name: str
    unit: str = ""
    scale: float = 1
    low: float = -math.inf
    high: float = math.inf

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


def _share(name: str, high: float = 1) -> Quantity:
    return Quantity(name, "%", 100, 0, high)


def _amount(name: str, unit: str = "", scale: float = 1) -> Quantity:
    return Quantity(name, unit, scale, 0)


_SIDES = {"in": "of the nearest microphone", "out": "of the voice", "gain": "gain"}
_METRICS = {
    "true_count": _amount("Speakers"),
    "count": _amount("Speakers estimated"),
    "count_right": _share("Count right"),
    "misses": _amount("Speakers missed"),
    "extras": _amount("False speakers"),
    "error_m": _amount("Position error", "cm", 100),
    "error_deg": Quantity("Bearing error", "°", 1, 0, 180),
    "map_error_cm": _amount("Map error", "cm"),
    "followed": _share("Speech followed"),
    "covered": _share("Within twice the uncertainty"),
    "der": _share("Diarization error", math.inf),
    "lost": _share("Speech lost"),
    "noises_found": _share("Noises found"),
    **{
        f"{ratio}_{side}_db": Quantity(f"{ratio.upper()} {words}", "dB")
        for ratio in ("sir", "sdr")
        for side, words in _SIDES.items()
    },
    **{f"stoi_{side}": Quantity(f"STOI {words}", "", 1, -1, 1) for side, words in _SIDES.items()},
    "measured_t60_s": _amount("Measured T60", "s"),
    "log_likelihood": Quantity("Log-likelihood", "nats per PRP"),
    "wall_s": _amount("Wall time", "s"),
    "latency_s": _amount("Latency", "s"),
    **{
        f"{kind}_bytes": _amount(f"{kind.capitalize()} traffic", "kB", 1e-3)
        for kind in ("ring", "control", "audio", "resent")
    },
    "sent_share": Quantity("All traffic", "% of the raw audio", 100, 0),
    "dropped_nodes": _amount("Nodes dropped"),
}
# Axes whose own names do not say enough. They keep the units in which the spec gives them.
_AXES = {
    "t60": Quantity("T60", "s"),
    "sabine_t60": Quantity("Sabine's T60", "s"),
    "snr_db": Quantity("SNR", "dB"),
    "mics": Quantity("Microphones per node"),
    "at": Quantity("Positions", "m"),
    "gap": Quantity("Gap between speakers", "m"),
    "spacing": Quantity("Microphone spacing", "m"),
    "mic_height": Quantity("Microphone height", "m"),
    "walk_speed": Quantity("Walking speed", "m/s"),
    "loss": Quantity("Share of frames lost"),
    "psi_bits": Quantity("Size of a cell of ψ", "bits"),
}
_LENGTHS = ("room", "speaker_height", "layout_error", "sway", "node_move")
_UNITS = {"s": "s", "m": "m", "db": "dB", "hz": "Hz", "deg": "°", "ppm": "ppm", "kbps": "kbit/s"}


def metric_quantity(metric: str) -> Quantity:
    """A figure of a user's own method keeps its name."""
    return _METRICS.get(metric, Quantity(metric))


def axis_quantity(column: str) -> Quantity:
    """Of `method`, or of a column such as `scene.t60`."""
    table, _, key = column.rpartition(".")
    if key in _AXES:
        return _AXES[key]
    words = key.split("_")
    if table == "run":
        unit = next((entry.unit for entry in describe_settings() if entry.name == key), "")
    else:
        unit = "m" if key in _LENGTHS else _UNITS.get(words[-1], "")
    if words[-1] == unit or words[-1] in _UNITS:
        words.pop()
    return Quantity(" ".join(words).capitalize(), unit)
