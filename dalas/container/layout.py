"""Where things lie inside the containers."""

from pathlib import PurePosixPath

PORT = 7700
USER_ID = 10001  # As in the Dockerfile.
PARTIES = PurePosixPath("/parties")  # A volume for each party: key, network file and recording.
NETWORK_NAME = "network.toml"
INPUT = PurePosixPath("/input")  # The user's network file and recordings. Only set-up sees them.
SPOOL = PurePosixPath("/spool")  # Where set-up decodes recordings. /tmp is held in memory.
RESULTS = PurePosixPath("/results")
HOST_FILE = PurePosixPath("/host/docker-compose.yml")  # Its owner is the user of the host.
