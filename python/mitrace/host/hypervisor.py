"""Which hypervisor this kernel runs under."""

from __future__ import annotations

from pathlib import Path

from mitrace.host.cpu import Processor
from mitrace.host.files import read_text

# A paravirtual clock names the hypervisor even where there is no firmware to ask.
CLOCKS = {"kvm-clock": "kvm", "hyperv_clocksource": "hyperv"}
FIRMWARE = {
    "VMware": "vmware",
    "VirtualBox": "virtualbox",
    "Microsoft Corporation Virtual Machine": "hyperv",
    "Amazon EC2": "kvm",
    "Google Compute Engine": "kvm",
    "KVM": "kvm",
    "QEMU": "qemu",
    "linux,dummy-virt": "qemu",
    "Xen": "xen-hvm",
}


def hypervisor(root: Path, processor: Processor) -> str | None:
    """`none` on bare metal, `unknown` under one that does not name itself, None if unsure."""
    if read_text(root / "sys/hypervisor/type") == "xen":
        mode = read_text(root / "sys/hypervisor/guest_type")
        return f"xen-{mode.lower()}" if mode else "xen"
    virtual = processor.has("hypervisor")
    files = ("class/dmi/id/sys_vendor", "class/dmi/id/product_name")
    firmware = " ".join(filter(None, (read_text(root / "sys" / file) for file in files)))
    firmware = firmware or read_text(root / "sys/firmware/devicetree/base/compatible") or ""
    if virtual is False or ".metal" in firmware:  # EC2's bare metal has the firmware of its guests
        return "none"
    clocks = read_text(root / "sys/devices/system/clocksource/clocksource0/available_clocksource")
    named = [name for clock, name in CLOCKS.items() if clock in (clocks or "")]
    named += [name for maker, name in FIRMWARE.items() if maker in firmware]
    if named:
        return named[0]
    return "unknown" if virtual else None
