# The types that TOSCA's Simple Profile gives every template, as far as checking one needs them.
data_types:
  tosca.datatypes.Root: {}
  tosca.datatypes.Credential: {derived_from: map}
  tosca.datatypes.network.NetworkInfo: {derived_from: map}
  tosca.datatypes.network.PortInfo: {derived_from: map}
  tosca.datatypes.network.PortSpec: {derived_from: map}
  tosca.datatypes.network.PortDef: {derived_from: integer, constraints: [in_range: [1, 65535]]}

capability_types:
  tosca.capabilities.Root: &capability {}
  tosca.capabilities.Node: *capability
  tosca.capabilities.Attachment: *capability
  tosca.capabilities.Container:
    properties:
      name: &text {type: string, required: false}
      num_cpus: &integer {type: integer, required: false}
      cpu_frequency: {type: scalar-unit.frequency, required: false}
      disk_size: &size {type: scalar-unit.size, required: false}
      mem_size: *size
  tosca.capabilities.Compute: {derived_from: tosca.capabilities.Container}
  tosca.capabilities.Container.Docker: {derived_from: tosca.capabilities.Container}
  tosca.capabilities.Endpoint:
    properties:
      protocol: *text
      port: {type: tosca.datatypes.network.PortDef, required: false}
      secure: {type: boolean, required: false}
      url_path: *text
      port_name: *text
      network_name: *text
      initiator: *text
      ports: {type: map, required: false}
  tosca.capabilities.Endpoint.Admin: {derived_from: tosca.capabilities.Endpoint}
  tosca.capabilities.Endpoint.Database: {derived_from: tosca.capabilities.Endpoint}
  tosca.capabilities.Endpoint.Public: {derived_from: tosca.capabilities.Endpoint}
  tosca.capabilities.OperatingSystem:
    properties:
      architecture: *text
      type: *text
      distribution: *text
      version: &version {type: version, required: false}
  tosca.capabilities.Scalable:
    properties:
      min_instances: {type: integer, default: 1}
      max_instances: {type: integer, default: 1}
      default_instances: *integer

relationship_types:
  tosca.relationships.Root: {}
  tosca.relationships.DependsOn: &relationship {derived_from: tosca.relationships.Root}
  tosca.relationships.HostedOn: *relationship
  tosca.relationships.ConnectsTo: *relationship
  tosca.relationships.RoutesTo: {derived_from: tosca.relationships.ConnectsTo}
  tosca.relationships.AttachesTo:
    derived_from: tosca.relationships.Root
    properties:
      location: {type: string, constraints: [min_length: 1]}
      device: *text

node_types:
  tosca.nodes.Root:
    capabilities: {feature: tosca.capabilities.Node}
    requirements: [dependency: {relationship: tosca.relationships.DependsOn}]
    interfaces: {Standard: {type: tosca.interfaces.node.lifecycle.Standard}}
  tosca.nodes.Compute:
    derived_from: tosca.nodes.Root
    capabilities:
      host: tosca.capabilities.Compute
      endpoint: tosca.capabilities.Endpoint.Admin
      os: tosca.capabilities.OperatingSystem
      scalable: tosca.capabilities.Scalable
    requirements: [local_storage: {relationship: tosca.relationships.AttachesTo}]
  tosca.nodes.BlockStorage: &storage
    derived_from: tosca.nodes.Root
    properties: {size: *size, volume_id: *text, snapshot_id: *text}
    capabilities: {attachment: tosca.capabilities.Attachment}
  tosca.nodes.Storage.BlockStorage: *storage
  tosca.nodes.ObjectStorage: &objects
    derived_from: tosca.nodes.Root
    properties: {name: {type: string}, size: *size, maxsize: *size}
  tosca.nodes.Storage.ObjectStorage: *objects
  tosca.nodes.LoadBalancer: {derived_from: tosca.nodes.Root, properties: {algorithm: *text}}
  tosca.nodes.Container.Application: &hosted
    derived_from: tosca.nodes.Root
    requirements: [host: {relationship: tosca.relationships.HostedOn}]
  tosca.nodes.Container.Application.Docker: {derived_from: tosca.nodes.Container.Application}
  tosca.nodes.SoftwareComponent:
    <<: *hosted
    properties:
      component_version: *version
      admin_credential: {type: tosca.datatypes.Credential, required: false}
  tosca.nodes.Container.Runtime: {derived_from: tosca.nodes.SoftwareComponent}
  tosca.nodes.WebServer: {derived_from: tosca.nodes.SoftwareComponent}
  tosca.nodes.WebApplication: {<<: *hosted, properties: {context_root: *text}}
  tosca.nodes.DBMS:
    derived_from: tosca.nodes.SoftwareComponent
    properties: {port: *integer, root_password: *text}
  tosca.nodes.Database:
    <<: *hosted
    properties: {name: {type: string}, port: *integer, user: *text, password: *text}

policy_types:
  tosca.policies.Root: {}
  tosca.policies.Placement: &policy {derived_from: tosca.policies.Root}
  tosca.policies.Scaling: *policy
  tosca.policies.Update: *policy
  tosca.policies.Performance: *policy
