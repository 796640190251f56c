# For replicated.yaml in an Istio mesh. This file has not been run: see docs/running/production.md.
#
# Istio does the TLS: remove tls_certificate and tls_key with their volume, and leave the Service's
# appProtocol as grpc. Only then may you trust its identity header: see docs/running/access.md.
#
# The proxy must outlive the server's shutdown. It does as a native sidecar; otherwise annotate the
# pod with  proxy.istio.io/config: '{"terminationDrainDuration": "30s"}'
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: charmline
spec:
  hosts: [charmline]
  http:
    # Set no `timeout`: it covers the whole response, heartbeats or not.
    - route:
        - destination: {host: charmline}
      # A repeat without a request id would start the work twice.
      retries: {attempts: 0}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  name: charmline
spec:
  host: charmline
  trafficPolicy:
    loadBalancer: {simple: LEAST_REQUEST}
    connectionPool:
      # Set no `maxConnectionDuration`.
      tcp:
        tcpKeepalive: {time: 60s, interval: 20s}
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: charmline
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: charmline}
  mtls: {mode: STRICT}
