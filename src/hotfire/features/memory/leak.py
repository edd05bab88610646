"""Says when a leak would use up the memory."""

from hotfire.records.memory import GpuUsage, Host
from hotfire.records.memory_growth import Growth, until_full
from hotfire.records.record import Record


def project(growth: Growth, usage: Host | GpuUsage, record: Record) -> str:
    """How long this load could go on, as the end of a sentence."""
    load = record.load
    return until_full(growth, usage, record.cell.limits, load.duration_s / load.sent) if load else ""
