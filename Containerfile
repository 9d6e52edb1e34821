# The final image needs a glibc at least as new as the build image's.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-slim-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian13:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked --bin spreadguard

FROM ${RUNTIME_IMAGE}
COPY --from=build /source/target/dist/spreadguard /usr/local/bin/spreadguard
COPY LICENSE /usr/share/licenses/spreadguard/LICENSE
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/usr/local/bin/spreadguard"]
CMD ["serve", "--listen=:8443"]
