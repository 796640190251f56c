# Envoy in front of one server. Add TLS before you listen beyond loopback.
# This file has not been run: see docs/production.md.
static_resources:
  listeners:
    - name: charmline
      address:
        socket_address: {address: 127.0.0.1, port_value: 8443}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: charmline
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
