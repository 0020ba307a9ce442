FROM rust:1.100-slim-trixie AS build
# The vendored OpenSSL and simdutf build with these.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ make perl \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /build
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/build/target \
    cargo build --release --locked --features lake \
    && strip -o /usr/local/bin/parqway target/release/parqway

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/parqway parqway
COPY --chmod=755 docker/healthcheck /usr/local/bin/parqway-healthcheck
COPY --from=build /usr/local/bin/parqway /usr/local/bin/parqway
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# The user's home, where the default SQLite database and the jobs' folder are made.
WORKDIR /var/lib/parqway
ENV PARQWAY_LISTEN=0.0.0.0:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["parqway-healthcheck", "/healthz"]
ENTRYPOINT ["parqway"]
CMD ["serve"]
