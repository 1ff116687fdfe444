"""A limit that a cgroup puts on the use of one disk."""

from __future__ import annotations

from typing import NamedTuple

from mitrace.model import shapes
from mitrace.model.holds import Form, Holds, Text
from mitrace.model.remedy import Command, write
from mitrace.model.tally import Json
from mitrace.units import number, size

# By the keys of version 2's io.max.
FILES_OF_VERSION_1 = {
    "rbps": "blkio.throttle.read_bps_device",
    "wbps": "blkio.throttle.write_bps_device",
    "riops": "blkio.throttle.read_iops_device",
    "wiops": "blkio.throttle.write_iops_device",
}
DEVICE = Form(r"[0-9]+:[0-9]+")
HOLDS: Holds = {"file": Text.CGROUP, "device": DEVICE, "key": Form("[rw](?:bps|iops)")}
SHAPE: shapes.Shape = {"file": str, "device": str, "key": str, "value": int}


class IoLimit(NamedTuple):
    file: str
    device: str  # MAJOR:MINOR
    key: str
    value: int  # a second

    @classmethod
    def from_facts(cls, facts: list[Json] | None) -> list[IoLimit]:
        shapes.check(facts, [SHAPE], "a limit on a disk")
        fields = ([it.get(name) for name in cls._fields] for it in facts or () if it)
        return [cls._make(it) for it in fields if None not in it]

    @property
    def is_on_reads(self) -> bool:
        return self.key.startswith("r")

    @property
    def words(self) -> str:
        if self.key.endswith("iops"):
            return f"{number(self.value)} {'reads' if self.is_on_reads else 'writes'} a second"
        return f"{size(self.value)} {'read' if self.is_on_reads else 'written'} a second"

    def impose(self) -> Command:
        return self._set(f"{self.key}={self.value}", self.value)

    def lift(self) -> Command:
        return self._set(f"{self.key}=max", 0)

    def _set(self, in_version_2: str, in_version_1: int) -> Command:
        setting = in_version_2 if self.file.endswith("io.max") else in_version_1
        return write(f"{self.device} {setting}", self.file)
