# One image serves the nodes, the coordinator and the one-shot set-up.
ARG BASE_IMAGE=python:3.12-slim

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/dalas
WORKDIR /src
# The libraries come first, so that a change to the source does not fetch them again.
COPY pyproject.toml .
RUN python3 -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > /tmp/libraries \
    && /opt/dalas/bin/pip install --no-cache-dir --requirement /tmp/libraries
COPY . .
RUN /opt/dalas/bin/pip install --no-cache-dir --no-deps .

FROM ${BASE_IMAGE}
# Only sound cards need PortAudio. A base image that has it need not be Debian's.
ARG SOUND_CARDS=no
RUN [ "$SOUND_CARDS" = no ] || ldconfig -p | grep -q libportaudio \
    || (apt-get update && apt-get install --yes --no-install-recommends libportaudio2 && rm -rf /var/lib/apt/lists/*)
COPY --from=build /opt/dalas /opt/dalas
ENV PATH=/opt/dalas/bin:$PATH LANG=C.UTF-8
USER 10001:10001
ENTRYPOINT ["dalas"]
CMD ["--help"]
