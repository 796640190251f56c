# Envoy in front of one server on loopback, with mutual TLS. It tells the server who is calling:
#
#   access:
#     mesh: {header: x-forwarded-client-cert, trusted_peers: [127.0.0.1]}
#
# Every process on this host can then claim any identity, so share it with nothing else.
static_resources:
  listeners:
    - name: charmline
      address:
        socket_address: {address: 127.0.0.1, port_value: 8443}
      filter_chains:
        - transport_socket:
            name: envoy.transport_sockets.tls
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
              require_client_certificate: true
              common_tls_context:
                alpn_protocols: [h2]
                tls_certificates:
                  - certificate_chain: {filename: /etc/envoy/tls.crt}
                    private_key: {filename: /etc/envoy/tls.key}
                validation_context:
                  trusted_ca: {filename: /etc/envoy/ca.crt}
          filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: charmline
                # Drops a caller's own header, and writes one from its certificate.
                forward_client_cert_details: SANITIZE_SET
                set_current_client_cert_details: {uri: true, dns: true}
                # The longest silence on a stream. Keep it well above --heartbeat-interval.
                stream_idle_timeout: 300s
                route_config:
                  virtual_hosts:
                    - name: charmline
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route:
                            cluster: charmline
                            # The default, 15 s, covers the whole response, heartbeats or not.
                            timeout: 0s
                            max_stream_duration: {max_stream_duration: 0s}
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: charmline
      type: STATIC
      connect_timeout: 5s
      # Each stream counts as a request for as long as it is open. The default is 1,024.
      circuit_breakers:
        thresholds:
          - max_requests: 20000
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              connection_keepalive: {interval: 60s, timeout: 20s}
      load_assignment:
        cluster_name: charmline
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 50051}
