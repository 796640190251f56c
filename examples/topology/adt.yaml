# A web server and the page that it serves.
tosca_definitions_version: tosca_simple_yaml_1_3

imports:
  - types.yaml

topology_template:
  inputs:
    tag:
      type: string
      description: The tag of the nginx image.
      default: "1.27"

  node_templates:
    web:
      type: tosca.nodes.MiCADO.Container.Application.Docker.Deployment
      properties:
        image: {concat: ["nginx:", {get_input: tag}]}
        ports:
          - port: 80
      requirements:
        - volume: page

    page:
      type: tosca.nodes.MiCADO.Container.Config.ConfigMap
      properties:
        path: /usr/share/nginx/html
        data:
          index.html: <h1>Hello from charmline</h1>

  outputs:
    ports:
      value: {get_attribute: [web, port]}
