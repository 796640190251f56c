import type { DescService } from "@bufbuild/protobuf";
import { type Client as Stub, createClient, type Transport } from "@connectrpc/connect";

import { ActionService } from "./gen/charmline/v1/action_service_pb.js";
import { ApplicationService } from "./gen/charmline/v1/application_service_pb.js";
import { ArtifactService } from "./gen/charmline/v1/artifact_service_pb.js";
import { CloudService } from "./gen/charmline/v1/cloud_service_pb.js";
import { ClusterService } from "./gen/charmline/v1/cluster_service_pb.js";
import { ConnectorService } from "./gen/charmline/v1/connector_service_pb.js";
import { ControllerService } from "./gen/charmline/v1/controller_service_pb.js";
import { MachineService } from "./gen/charmline/v1/machine_service_pb.js";
import { ModelService } from "./gen/charmline/v1/model_service_pb.js";
import { OperationService } from "./gen/charmline/v1/operation_service_pb.js";
import { ReadinessService } from "./gen/charmline/v1/readiness_service_pb.js";
import { RelationService } from "./gen/charmline/v1/relation_service_pb.js";
import { RepositoryService } from "./gen/charmline/v1/repository_service_pb.js";
import { SecretService } from "./gen/charmline/v1/secret_service_pb.js";
import { ServerService } from "./gen/charmline/v1/server_service_pb.js";
import { SpaceService } from "./gen/charmline/v1/space_service_pb.js";
import { StorageService } from "./gen/charmline/v1/storage_service_pb.js";
import { TopologyService } from "./gen/charmline/v1/topology_service_pb.js";
import { UnitService } from "./gen/charmline/v1/unit_service_pb.js";

/** The stub of each service. Unary calls have a deadline, and reject with a `CharmlineError`. */
export class Stubs {
  readonly actions = this.stub(ActionService);
  readonly applications = this.stub(ApplicationService);
  readonly artifacts = this.stub(ArtifactService);
  readonly clouds = this.stub(CloudService);
  readonly clusters = this.stub(ClusterService);
  readonly connector = this.stub(ConnectorService);
  readonly controllers = this.stub(ControllerService);
  readonly machines = this.stub(MachineService);
  readonly models = this.stub(ModelService);
  readonly operations = this.stub(OperationService);
  readonly readiness = this.stub(ReadinessService);
  readonly relations = this.stub(RelationService);
  readonly repositories = this.stub(RepositoryService);
  readonly secrets = this.stub(SecretService);
  readonly server = this.stub(ServerService);
  readonly spaces = this.stub(SpaceService);
  readonly storage = this.stub(StorageService);
  readonly topologies = this.stub(TopologyService);
  readonly units = this.stub(UnitService);

  constructor(private readonly transport: Transport) {}

  /** Makes the stub of any service, on this connection. */
  stub<Service extends DescService>(service: Service): Stub<Service> {
    return createClient(service, this.transport);
  }
}
