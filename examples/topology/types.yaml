# A small set of types under the names that the adaptors know. MiCADO's own files have many more.
tosca_definitions_version: tosca_simple_yaml_1_3

data_types:
  ports_type:
    properties:
      port: {type: integer, required: false}
      targetPort: {type: integer, required: false}
      containerPort: {type: integer, required: false}
      hostPort: {type: integer, required: false}
      target: {type: integer, required: false}
      published: {type: integer, required: false}
      name: {type: string, required: false}
      protocol: {type: string, required: false}
      clusterIP: {type: string, required: false}
      metadata: {type: map, required: false}
      nodePort: {type: integer, required: false, constraints: [in_range: [30000, 32767]]}
      type:
        type: string
        required: false
        constraints: [valid_values: [ClusterIP, NodePort, LoadBalancer]]
  context_type:
    properties:
      cloud_config: {type: string, required: false}
      path: {type: string, required: false}
      append: {type: boolean, required: false}
      insert: {type: boolean, required: false}

interface_types:
  tosca.interfaces.MiCADO.Kubernetes: {derived_from: tosca.interfaces.node.lifecycle.Standard}
  tosca.interfaces.MiCADO.Terraform: {derived_from: tosca.interfaces.node.lifecycle.Standard}
  tosca.interfaces.MiCADO.Occopus: {derived_from: tosca.interfaces.node.lifecycle.Standard}

node_types:
  # Any object, given whole as the inputs of `create`.
  tosca.nodes.MiCADO.Kubernetes:
    derived_from: tosca.nodes.Root
    interfaces:
      Kubernetes: {type: tosca.interfaces.MiCADO.Kubernetes}

  tosca.nodes.MiCADO.Container.Application:
    derived_from: tosca.nodes.Container.Application
    requirements:
      - host: {node: tosca.nodes.MiCADO.Compute, relationship: tosca.relationships.HostedOn}
      - container: {relationship: tosca.relationships.HostedOn}
      - volume: {relationship: tosca.relationships.AttachesTo}
      - service: {relationship: tosca.relationships.ConnectsTo}
    interfaces:
      Kubernetes: {type: tosca.interfaces.MiCADO.Kubernetes}

  # A container. It runs in the pod that requires it, or in its own if it has `create`.
  tosca.nodes.MiCADO.Container.Application.Docker:
    derived_from: tosca.nodes.MiCADO.Container.Application
    properties:
      image: {type: string, required: false}
      imagePullPolicy: {type: string, required: false}
      name: {type: string, required: false}
      container_name: {type: string, required: false}
      entrypoint: {type: string, required: false}
      pid: {type: string, required: false}
      stop_grace_period: {type: string, required: false}
      command: {type: list, required: false}
      args: {type: list, required: false}
      env: {type: list, required: false}
      envFrom: {type: list, required: false}
      dns: {type: list, required: false}
      environment: {type: map, required: false}
      labels: {type: map, required: false}
      resources: {type: map, required: false}
      readinessProbe: {type: map, required: false}
      securityContext: {type: map, required: false}
      privileged: {type: boolean, required: false}
      ports: {type: list, required: false, entry_schema: ports_type}

  tosca.nodes.MiCADO.Container.Application.Docker.Init:
    derived_from: tosca.nodes.MiCADO.Container.Application.Docker

  tosca.nodes.MiCADO.Container.Application.Docker.Deployment:
    derived_from: tosca.nodes.MiCADO.Container.Application.Docker
    interfaces: &deployment
      Kubernetes:
        type: tosca.interfaces.MiCADO.Kubernetes
        create:
          inputs: {kind: Deployment}

  tosca.nodes.MiCADO.Container.Application.Pod:
    derived_from: tosca.nodes.MiCADO.Container.Application

  tosca.nodes.MiCADO.Container.Application.Pod.Deployment:
    derived_from: tosca.nodes.MiCADO.Container.Application.Pod
    interfaces: *deployment

  tosca.nodes.MiCADO.Container.Config:
    derived_from: tosca.nodes.Root
    properties:
      path: {type: string, required: false}

  tosca.nodes.MiCADO.Container.Config.ConfigMap:
    derived_from: tosca.nodes.MiCADO.Container.Config
    properties:
      data: {type: map, required: false}
    interfaces:
      Kubernetes:
        type: tosca.interfaces.MiCADO.Kubernetes
        create:
          inputs:
            data: {get_property: [SELF, data]}

  tosca.nodes.MiCADO.Container.Volume:
    derived_from: tosca.nodes.BlockStorage
    properties:
      name: {type: string, required: false}
      path: {type: string, required: false}
      size: {type: string, required: false}
    interfaces:
      Kubernetes: {type: tosca.interfaces.MiCADO.Kubernetes}

  tosca.nodes.MiCADO.Compute:
    derived_from: tosca.nodes.Compute
    properties:
      context: {type: context_type, required: false}

  tosca.nodes.MiCADO.EC2.Compute:
    derived_from: tosca.nodes.MiCADO.Compute
    properties:
      region_name: {type: string}
      image_id: {type: string}
      instance_type: {type: string}
      key_name: {type: string, required: false}
      subnet_id: {type: string, required: false}
      security_group_ids: {type: list, required: false}
      tags: {type: map, required: false}
    interfaces:
      Terraform: {type: tosca.interfaces.MiCADO.Terraform}
      Occopus: {type: tosca.interfaces.MiCADO.Occopus}

policy_types:
  tosca.policies.Scaling.MiCADO:
    derived_from: tosca.policies.Scaling
    properties:
      min_instances: {type: string}
      max_instances: {type: string}
      scaling_rule: {type: string, required: false}
      sources: {type: list, required: false}
      alerts: {type: list, required: false}
      constants: {type: map, required: false}
      queries: {type: map, required: false}

  tosca.policies.Monitoring.MiCADO:
    derived_from: tosca.policies.Root
    properties:
      enable_container_metrics: {type: boolean, default: false}
      enable_node_metrics: {type: boolean, default: false}

  tosca.policies.Security.MiCADO.Network:
    derived_from: tosca.policies.Root
    properties:
      target_ports: {type: list}

  tosca.policies.Security.MiCADO.Network.Passthrough:
    derived_from: tosca.policies.Security.MiCADO.Network

  tosca.policies.Security.MiCADO.Network.L7Proxy:
    derived_from: tosca.policies.Security.MiCADO.Network
    properties:
      encryption: {type: boolean, default: false}
      encryption_key: {type: string, required: false}
      encryption_cert: {type: string, required: false}

  tosca.policies.Security.MiCADO.Network.HttpProxy:
    derived_from: tosca.policies.Security.MiCADO.Network.L7Proxy

  tosca.policies.Security.MiCADO.Secret.KubernetesSecretDistribution:
    derived_from: tosca.policies.Root
    properties:
      text_secrets: {type: map, required: false}
      file_secrets: {type: map, required: false}
