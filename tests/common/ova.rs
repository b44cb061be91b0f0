//! A small appliance.

use std::path::Path;
use std::process::Command;

const DESCRIPTION: &str = r#"<Envelope xmlns="http://schemas.dmtf.org/ovf/envelope/1" xmlns:ovf="http://schemas.dmtf.org/ovf/envelope/1"
  xmlns:r="http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2/CIM_ResourceAllocationSettingData" xmlns:vmw="http://www.vmware.com/schema/ovf">
  <References><File ovf:id="f1" ovf:href="app-disk1.vmdk"/></References>
  <DiskSection><Disk ovf:diskId="d1" ovf:fileRef="f1" ovf:capacity="6" ovf:capacityAllocationUnits="byte * 2^30"/></DiskSection>
  <VirtualSystem ovf:id="vm"><Name>My App</Name><OperatingSystemSection ovf:id="96"/><VirtualHardwareSection>
    <Item><r:ResourceType>3</r:ResourceType><r:VirtualQuantity>4</r:VirtualQuantity></Item>
    <Item><r:ResourceType>4</r:ResourceType><r:VirtualQuantity>3072</r:VirtualQuantity></Item>
    <Item><r:InstanceID>3</r:InstanceID><r:ResourceType>20</r:ResourceType></Item>
    <Item><r:AddressOnParent>1</r:AddressOnParent><r:HostResource>ovf:/disk/d1</r:HostResource><r:Parent>3</r:Parent><r:ResourceType>17</r:ResourceType></Item>
    <Item><r:ResourceSubType>VmxNet3</r:ResourceSubType><r:ResourceType>10</r:ResourceType></Item>
    <vmw:Config vmw:key="firmware" vmw:value="efi"/>
  </VirtualHardwareSection></VirtualSystem>
</Envelope>"#;

/// Makes `app.ova` in `folder`.
pub fn pack(folder: &Path) {
    std::fs::write(folder.join("app.ovf"), DESCRIPTION).unwrap();
    std::fs::write(folder.join("app-disk1.vmdk"), "KDMV").unwrap();
    let arguments = ["-c", "-b1", "--numeric-owner", "-f", "app.ova", "app.ovf", "app-disk1.vmdk"];
    assert!(Command::new("tar").current_dir(folder).args(arguments).status().unwrap().success());
}
