"""Count, locate, separate and follow speakers with a network of microphones.

Names are imported on first use, so `import dalas` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_EXPORTS = {
    "dalas.api.beamform": "Beam beamform",
    "dalas.api.edit": "edit load",
    "dalas.api.figures": "Figure figure",
    "dalas.api.live": "Stream live",
    "dalas.api.rounds": "RoundOptions",
    "dalas.api.run": "check run settings",
    "dalas.api.score": "score",
    "dalas.api.simulate": "simulate",
    "dalas.api.sweep": "sweep",
    "dalas.api.track": "track",
    "dalas.api.transcribe": "transcribe",
    "dalas_coordinator.live.events": "Frame Health Merge Note Start Stop",
    "dalas_coordinator.results": (
        "Candidate Line NodeReport Noise Outcome Result Speaker Track Tracks Unassigned"
    ),
    "dalas_dsp.errors": "DalasError InputError RunError",
    "dalas_protocol.geometry": "Room",
    "dalas_protocol.network": "Network NodeSpec",
    "dalas_protocol.network_file": "load_network",
    "dalas_protocol.settings": "Settings",
    "dalas_sim.radio": "Radio",
    "dalas_sim.scene": "Scene",
    "dalas_sim.scoring": "Score",
    "dalas_sim.sweeps.results": "Sweep",
    "dalas_sim.truth": "Account Talker",
}

if TYPE_CHECKING:
    from dalas.api.beamform import Beam as Beam
    from dalas.api.beamform import beamform as beamform
    from dalas.api.edit import edit as edit
    from dalas.api.edit import load as load
    from dalas.api.figures import Figure as Figure
    from dalas.api.figures import figure as figure
    from dalas.api.live import Stream as Stream
    from dalas.api.live import live as live
    from dalas.api.rounds import RoundOptions as RoundOptions
    from dalas.api.run import check as check
    from dalas.api.run import run as run
    from dalas.api.run import settings as settings
    from dalas.api.score import score as score
    from dalas.api.simulate import simulate as simulate
    from dalas.api.sweep import sweep as sweep
    from dalas.api.track import track as track
    from dalas.api.transcribe import transcribe as transcribe
    from dalas_coordinator.live.events import Frame as Frame
    from dalas_coordinator.live.events import Health as Health
    from dalas_coordinator.live.events import Merge as Merge
    from dalas_coordinator.live.events import Note as Note
    from dalas_coordinator.live.events import Start as Start
    from dalas_coordinator.live.events import Stop as Stop
    from dalas_coordinator.results import Candidate as Candidate
    from dalas_coordinator.results import Line as Line
    from dalas_coordinator.results import NodeReport as NodeReport
    from dalas_coordinator.results import Noise as Noise
    from dalas_coordinator.results import Outcome as Outcome
    from dalas_coordinator.results import Result as Result
    from dalas_coordinator.results import Speaker as Speaker
    from dalas_coordinator.results import Track as Track
    from dalas_coordinator.results import Tracks as Tracks
    from dalas_coordinator.results import Unassigned as Unassigned
    from dalas_dsp.errors import DalasError as DalasError
    from dalas_dsp.errors import InputError as InputError
    from dalas_dsp.errors import RunError as RunError
    from dalas_protocol.geometry import Room as Room
    from dalas_protocol.network import Network as Network
    from dalas_protocol.network import NodeSpec as NodeSpec
    from dalas_protocol.network_file import load_network as load_network
    from dalas_protocol.settings import Settings as Settings
    from dalas_sim.radio import Radio as Radio
    from dalas_sim.scene import Scene as Scene
    from dalas_sim.scoring import Score as Score
    from dalas_sim.sweeps.results import Sweep as Sweep
    from dalas_sim.truth import Account as Account
    from dalas_sim.truth import Talker as Talker
else:
    _HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'dalas' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
