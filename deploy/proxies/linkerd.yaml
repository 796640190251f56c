# A patch for replicated.yaml in a Linkerd mesh, from 2.16. It has not been run with Linkerd: see
# docs/running/production.md.
#
#   kubectl patch deployment charmline --patch-file deploy/proxies/linkerd.yaml
#
# For Linkerd to balance calls and not connections, let it do the TLS: remove tls_certificate and
# tls_key with their volume, and set the Service's appProtocol to kubernetes.io/h2c. Keep the tokens.
#
# Linkerd has no timeout or retry unless it is asked to. On the Service and its routes:
#   - set no timeout.linkerd.io/request or timeout.linkerd.io/response, which heartbeats do not reset;
#   - keep any timeout.linkerd.io/idle well above --heartbeat-interval;
#   - set no retry.linkerd.io/grpc, as a repeat without a request id would start the work twice.
spec:
  template:
    metadata:
      annotations:
        linkerd.io/inject: enabled
        # The proxy must outlive the server's shutdown.
        config.alpha.linkerd.io/proxy-enable-native-sidecar: "true"
        # PostgreSQL and Juju, where the proxy need not guess at a protocol.
        config.linkerd.io/skip-outbound-ports: "5432,17070"
