import pulumi
import pulumi_pxctl as pxctl

config = pulumi.Config()
nodes: list[str] = list(pxctl.get_nodes().online)

team = pxctl.Pool("team", comment="Managed by Pulumi")

web = pxctl.Vm(
    "web",
    vmid=104,
    node=nodes[0],
    pool=team.name,
    cores=2,
    memory="4G",
    tags=["web"],
    disks={"scsi0": pxctl.VmDisksArgs(storage="shared", size="32G")},
    networks={"net0": pxctl.VmNetworksArgs(bridge="vmbr0", ip="dhcp")},
    cloud_init=pxctl.VmCloudInitArgs(user="ops", password=config.require_secret("password")),
    ha=True,
)

pxctl.HaRule("near", type="node-affinity", guests=[web.vmid], nodes={nodes[0]: 2})

workers = pxctl.Module(
    "workers",
    source="../workers",
    inputs={"pool": team.name, "memory": config.get("workerMemory") or "1G"},
)

pulumi.export("web", web.vmid)
pulumi.export("workers", workers.outputs["vmids"])
# Workers whose changes await a restart get one, one worker at a time.
pulumi.export("restarted", workers.restart().restarted)
