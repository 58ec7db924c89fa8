package topo

import "github.com/NVIDIA/go-nvml/pkg/nvml"

var pciePaths = map[nvml.GpuTopologyLevel]Path{
	nvml.TOPOLOGY_INTERNAL:   PCIeSwitch,
	nvml.TOPOLOGY_SINGLE:     PCIeSwitch,
	nvml.TOPOLOGY_MULTIPLE:   PCIeSwitches,
	nvml.TOPOLOGY_HOSTBRIDGE: HostBridge,
	nvml.TOPOLOGY_NODE:       WithinNUMA,
	nvml.TOPOLOGY_SYSTEM:     AcrossNUMA,
}

func (p *probe) traceNVLinks() {
	p.toGPU = map[string]int{}
	typed := p.has("nvmlDeviceGetNvLinkRemoteDeviceType")
	for link := range nvml.NVLINK_MAX_LINKS {
		// A link that the GPU does not have is an invalid argument, and there may be gaps.
		if state, ret := p.device.GetNvLinkState(link); ret != nvml.SUCCESS || state != nvml.FEATURE_ENABLED {
			continue
		}
		// The type comes first, since a switch may have no PCI address that this host can see.
		if typed {
			kind, ret := p.device.GetNvLinkRemoteDeviceType(link)
			if ret == nvml.SUCCESS && kind == nvml.NVLINK_DEVICE_TYPE_SWITCH {
				p.toSwitch++
				continue
			}
		}
		if pci, ret := p.device.GetNvLinkRemotePciInfo(link); ret == nvml.SUCCESS {
			p.toGPU[busID(pci)]++
		}
	}
}

func (p *probe) linkTo(peer *probe) Link {
	link := Link{
		Read:  p.can(peer, nvml.P2P_CAPS_INDEX_READ),
		Write: p.can(peer, nvml.P2P_CAPS_INDEX_WRITE),
	}
	if direct := p.toGPU[peer.gpu.PCIBusID]; direct > 0 {
		link.Path, link.Count = NVLink, direct
	} else if switched := min(p.toSwitch, peer.toSwitch); switched > 0 {
		link.Path, link.Count = NVSwitch, switched
	} else if level, ret := p.device.GetTopologyCommonAncestor(peer.device); ret == nvml.SUCCESS {
		link.Path = pciePaths[level]
	}
	return link
}

func (p *probe) can(peer *probe, capability nvml.GpuP2PCapsIndex) bool {
	status, ret := p.device.GetP2PStatus(peer.device, capability)
	return ret == nvml.SUCCESS && status == nvml.P2P_STATUS_OK
}
