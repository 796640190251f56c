# Envoy as a JSON and gRPC-Web front for one server on loopback. Callers send bearer tokens.
# docs/using/grpcurl-and-http.md says how to make charmline.pb, and how to call.
static_resources:
  listeners:
    - name: charmline
      address:
        socket_address: {address: 127.0.0.1, port_value: 8444}
      filter_chains:
        - transport_socket:
            name: envoy.transport_sockets.tls
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
              common_tls_context:
                alpn_protocols: [h2, http/1.1]
                tls_certificates:
                  - certificate_chain: {filename: /etc/envoy/tls.crt}
                    private_key: {filename: /etc/envoy/tls.key}
          filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: charmline
                # No certificate is checked here, so no identity is passed on.
                forward_client_cert_details: SANITIZE
                # The longest silence on a stream. Keep it well above --heartbeat-interval.
                stream_idle_timeout: 300s
                route_config:
                  virtual_hosts:
                    - name: charmline
                      domains: ["*"]
                      request_headers_to_remove: [l5d-client-id]
                      typed_per_filter_config:
                        envoy.filters.http.cors:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.CorsPolicy
                          # The pages that may call from a browser.
                          allow_origin_string_match:
                            - exact: https://console.example.org
                          allow_methods: POST
                          allow_headers: authorization,content-type,grpc-timeout,x-grpc-web,x-user-agent
                          expose_headers: charmline-operation-id,grpc-message,grpc-status,grpc-status-details-bin
                      routes:
                        - match: {prefix: /}
                          route:
                            cluster: charmline
                            # The default, 15 s, covers the whole response, heartbeats or not.
                            timeout: 0s
                            max_stream_duration: {max_stream_duration: 0s}
                http_filters:
                  - name: envoy.filters.http.cors
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors
                  - name: envoy.filters.http.grpc_web
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.grpc_web.v3.GrpcWeb
                  - name: envoy.filters.http.grpc_json_transcoder
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.grpc_json_transcoder.v3.GrpcJsonTranscoder
                      proto_descriptor: /etc/envoy/charmline.pb
                      auto_mapping: true
                      convert_grpc_status: true
                      print_options: {stream_newline_delimited: true}
                      max_request_body_size: 67108864
                      max_response_body_size: 67108864
                      services:
                        - charmline.v1.ActionService
                        - charmline.v1.ApplicationService
                        - charmline.v1.ArtifactService
                        - charmline.v1.CloudService
                        - charmline.v1.ClusterService
                        - charmline.v1.ConnectorService
                        - charmline.v1.ControllerService
                        - charmline.v1.MachineService
                        - charmline.v1.ModelService
                        - charmline.v1.OperationService
                        - charmline.v1.ReadinessService
                        - charmline.v1.RelationService
                        - charmline.v1.RepositoryService
                        - charmline.v1.SecretService
                        - charmline.v1.ServerService
                        - charmline.v1.SpaceService
                        - charmline.v1.StorageService
                        - charmline.v1.TopologyService
                        - charmline.v1.UnitService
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
