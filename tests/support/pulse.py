"""Sound cards for tests: a private PulseAudio server, whose null sinks PortAudio can record.

Mark a test `soundcard`. To let node processes hear a scene of stereo nodes:

    with pulse_audio(sinks=len(nodes), channels=2) as pulse:
        nodes = [replace(n, audio=None, device=d) for n, d in zip(nodes, pulse.devices)]
        listener = subprocess.Popen([DALAS, "live", network_file], env=pulse.env)
        ...  # Until it listens.
        pulse.play(np.vstack(each_nodes_samples), 16_000).wait()

The cards give digital silence while nothing plays. To record in the test's own process, put
`pulse.env` into `os.environ` first, as with `monkeypatch.setenv`.
"""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

RATE_HZ = 48_000
# ALSA's names for the channels of a stream, so that PulseAudio mixes none of them.
_POSITIONS = [
    *("front-left", "front-right", "rear-left", "rear-right"),
    *("front-center", "lfe", "side-left", "side-right"),
]


class Pulse:
    """A process with the environment `env` hears sink k on the device named `devices[k]`.

    The sinks are slices of one wide null sink, so they share a clock. `channels` is 2, 4, 6 or 8,
    and the sinks have at most 32 in all.
    """

    def __init__(self, folder, sinks, channels):
        self.devices = [f"card-{number:02}" for number in range(1, sinks + 1)]
        self._folder, self._channels, self._width = folder, channels, sinks * channels
        self._players, self._server = [], None
        socket = f"unix:{folder}/pulse/native"
        # This replaces ALSA's whole configuration, which hides the machine's own cards.
        # PortAudio 19.6 aborts if there is no `default`.
        sources = {name: name for name in self.devices} | {"default": self.devices[0]}
        (folder / "alsa.conf").write_text(
            "".join(
                f'pcm.{name} {{ type pulse server "{socket}" device "{source}" }}\n'
                for name, source in sources.items()
            )
        )
        self.env = os.environ | {
            "ALSA_CONFIG_PATH": str(folder / "alsa.conf"),
            "PULSE_SERVER": socket,
            "PULSE_COOKIE": str(folder / "cookie"),
        }

    def start(self):
        """Starts the server, also after `stop`, and waits until it answers."""
        script = [
            f"load-module module-null-sink sink_name=room rate={RATE_HZ} format=float32le "
            f"channels={self._width} channel_map={_aux(0, self._width)} norewinds=1"
        ]
        for number, name in enumerate(self.devices):
            script.append(
                f"load-module module-remap-source source_name={name} master=room.monitor remix=no "
                f"master_channel_map={_aux(number * self._channels, self._channels)} "
                f"channels={self._channels} channel_map={','.join(_POSITIONS[: self._channels])}"
            )
        script.append("load-module module-native-protocol-unix auth-anonymous=1")
        (self._folder / "server.pa").write_text("\n".join(script) + "\n")
        private = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"), str(self._folder))
        options = ["--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm"]
        with (log := self._folder / "server.log").open("w") as errors:
            self._server = subprocess.Popen(
                ["pulseaudio", "-n", *options, "-F", self._folder / "server.pa"],
                env=self.env | private,
                stderr=errors,
            )
        deadline_s = time.monotonic() + 30
        while subprocess.run(["pactl", "info"], env=self.env, capture_output=True).returncode:
            assert self._server.poll() is None, log.read_text()
            assert time.monotonic() < deadline_s, log.read_text()
            time.sleep(0.05)

    def play(self, samples, rate_hz=RATE_HZ):
        """Starts to play (sink * channel, sample), and gives the process, to `wait` for."""
        assert len(samples) == self._width
        path = self._folder / f"sound-{len(self._players)}.raw"
        np.asarray(samples, "<f4").T.tofile(path)
        form = [f"--rate={rate_hz}", f"--channels={self._width}", "--format=float32le"]
        line = ["pacat", "--device=room", *form, f"--channel-map={_aux(0, self._width)}", path]
        self._players.append(subprocess.Popen(line, env=self.env))
        return self._players[-1]

    def signal(self, number):
        """Sends the server a signal, such as SIGSTOP to make the cards stall."""
        self._server.send_signal(number)

    def stop(self):
        """As if every card were unplugged."""
        for process in filter(None, (*self._players, self._server)):
            process.kill()
            process.wait()


def _aux(first, count):
    return ",".join(f"aux{number}" for number in range(first, first + count))


@contextlib.contextmanager
def pulse_audio(sinks=1, channels=2):
    # The path of a socket must be short, which those of pytest are not.
    with tempfile.TemporaryDirectory(prefix="pulse-") as folder:
        pulse = Pulse(Path(folder), sinks, channels)
        try:
            pulse.start()
            yield pulse
        finally:
            pulse.stop()
