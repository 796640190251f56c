# From the project's root: docker build --file deploy/Dockerfile --tag charmline:0.1.0 .
# Only the last stage has been built, and on a stand-in base: see docs/running/production.md.

FROM rust:1.95-trixie AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock build.rs ./
COPY proto proto
COPY examples examples
COPY crates crates
COPY src src
RUN cargo build --locked --profile dist --bin charmline

FROM debian:trixie-slim
# The roots for repositories, and for controllers that have no CA of their own.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/dist/charmline /usr/local/bin/
RUN install --directory --owner 65532 --group 65532 /var/lib/charmline
ENV HOME=/var/lib/charmline
# A number, so that a kubelet can tell that it is not root.
USER 65532:65532
EXPOSE 50051 9090
ENTRYPOINT ["charmline"]
CMD ["serve", "--config", "/etc/charmline/config.yaml"]
