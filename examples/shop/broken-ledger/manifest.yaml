bases:
  - name: ubuntu
    channel: "24.04"
    architectures: [amd64, arm64]
  - name: ubuntu
    channel: "22.04"
    architectures: [amd64, arm64]
