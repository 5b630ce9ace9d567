"""Compressed files, as phones, browsers and pipes write them."""

import av
import numpy as np


class _Pipe:
    """A writer cannot go back to fill in a length."""

    def __init__(self, file):
        self.write, self.name = file.write, file.name


def encode(path, samples, codec, rate_hz=48_000, *, piped=False, streams=1, video=False, lost=()):
    """Write (2, sample) audio, without the packets whose numbers are in `lost`."""
    with path.open("wb") as file, av.open(_Pipe(file) if piped else file, "w") as container:
        picture = container.add_stream("mpeg4", 1, width=16, height=16) if video else None
        tracks = [container.add_stream(codec, rate_hz, layout="stereo") for _ in range(streams)]
        if picture:
            container.mux([*picture.encode(av.VideoFrame(16, 16, "yuv420p")), *picture.encode()])
        for number, track in enumerate(tracks):
            sound = np.ascontiguousarray(samples / (1 + number), np.float32)
            frame = av.AudioFrame.from_ndarray(sound, "fltp", "stereo")
            frame.sample_rate, frame.pts = rate_hz, 0
            packets = [*track.encode(frame), *track.encode()]
            container.mux([packet for index, packet in enumerate(packets) if index not in lost])
    return path
