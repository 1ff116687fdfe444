"""Hosts that the lab cannot emulate, as files written from the kernel's formats."""

from mitrace.host.facts import host_facts

VULNERABILITIES = "sys/devices/system/cpu/vulnerabilities"
CLOCKS = "sys/devices/system/clocksource/clocksource0"


def x86(model, flags, meltdown="Mitigation: PTI", clocks="tsc hpet acpi_pm"):
    cpu = f"model name\t: {model}\nmicrocode\t: 0x42e\nflags\t\t: fpu tsc msr {flags}\n"
    return {
        "proc/cpuinfo": f"processor\t: 0\n{cpu}\nprocessor\t: 1\n{cpu}",
        "proc/cmdline": "root=/dev/sda1 ro",
        "proc/sys/kernel/osrelease": "5.10.0-28-amd64",
        "sys/devices/system/cpu/online": "0-1",
        f"{VULNERABILITIES}/meltdown": meltdown,
        f"{CLOCKS}/current_clocksource": clocks.split()[0],
        f"{CLOCKS}/available_clocksource": f"{clocks} ",
    }


def xen(mode):
    return {"sys/hypervisor/type": "xen", "sys/hypervisor/guest_type": mode}


def firmware(vendor, product):
    return {"sys/class/dmi/id/sys_vendor": vendor, "sys/class/dmi/id/product_name": product}


NO_PCID = x86("Intel(R) Xeon(R) CPU X5570 @ 2.93GHz", "sse4_2 pti")
NO_INVPCID = x86("Intel(R) Xeon(R) CPU E5-2670 v2 @ 2.50GHz", "pcid sse4_2 pti")
HASWELL = x86("Intel(R) Xeon(R) CPU E5-2676 v3 @ 2.40GHz", "pcid invpcid_single pti invpcid")
EPYC = x86("AMD EPYC 7763 64-Core Processor", "pcid invpcid", "Not affected")
XEN_PV = xen("PV") | x86(
    "Intel(R) Xeon(R) CPU E5-2650 0 @ 2.00GHz",
    "sse4_2 hypervisor",
    "Unknown (XEN PV detected, hypervisor mitigation required)",
    "xen tsc",
)
XEN_HVM = xen("HVM") | x86("Intel(R) Xeon(R) CPU", "pcid hypervisor pti", clocks="xen tsc hpet")
GRAVITON = firmware("Amazon EC2", "m6g.large") | {
    "proc/cpuinfo": "processor\t: 0\nFeatures\t: fp\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n",
    "proc/cmdline": "ro",
    f"{VULNERABILITIES}/meltdown": "Not affected",
}


def facts_of(files, folder):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    return host_facts(root=folder)
