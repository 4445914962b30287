ARG PYTHON_IMAGE=python:3.15-slim

FROM ${PYTHON_IMAGE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY migrations migrations
RUN python -m venv /opt/syncledger \
    && /opt/syncledger/bin/pip install --no-cache-dir --constraint constraints.txt '.[mcp,traces]'

FROM ${PYTHON_IMAGE}
RUN useradd --uid 10001 --create-home syncledger
COPY --from=build /opt/syncledger /opt/syncledger
ENV PATH=/opt/syncledger/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
EXPOSE 8000
ENTRYPOINT ["syncledger"]
CMD ["serve", "--host", "0.0.0.0"]
