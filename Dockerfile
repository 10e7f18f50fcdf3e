ARG BASE=python:3.13-slim

FROM ${BASE} AS build
COPY . /source
RUN python3 -m venv /opt/shorttail \
 && /opt/shorttail/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[frontdoor]'

FROM ${BASE}
COPY --from=build /opt/shorttail /opt/shorttail
ENV PATH=/opt/shorttail/bin:$PATH
USER 65532:65532
ENTRYPOINT ["shorttail"]
CMD ["run"]
