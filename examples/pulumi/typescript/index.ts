import * as pulumi from "@pulumi/pulumi";
import * as pxctl from "./sdk/nodejs";

const config = new pulumi.Config();
const first: pulumi.Output<string> = pxctl.getNodesOutput().apply((nodes) => nodes.online[0]);

const team = new pxctl.Pool("team", { comment: "Managed by Pulumi" });

const vm = new pxctl.Vm("web", {
  vmid: 104,
  node: first,
  pool: team.name,
  cores: 2,
  memory: "4G",
  tags: ["web"],
  disks: { scsi0: { storage: "shared", size: "32G" } },
  networks: { net0: { bridge: "vmbr0", ip: "dhcp" } },
  cloudInit: { user: "ops", password: config.requireSecret("password") },
  ha: true,
});

new pxctl.HaRule("near", {
  type: "node-affinity",
  guests: [vm.vmid],
  nodes: first.apply((node) => ({ [node]: 2 })),
});

const group = new pxctl.Module("workers", {
  source: "../workers",
  inputs: { pool: team.name, memory: config.get("workerMemory") ?? "1G" },
});

export const web = vm.vmid;
export const workers = group.outputs["vmids"];
// Workers whose changes await a restart get one, one worker at a time.
export const restarted = group.restart().restarted;
