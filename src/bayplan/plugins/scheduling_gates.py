"""SchedulingGates: a pod is not tried while `spec.schedulingGates` lists anything."""

from __future__ import annotations

from bayplan.framework import Change, Hint, OwnPod, Plugin, PodInfo


class SchedulingGates(Plugin):
    name = "SchedulingGates"

    def pre_enqueue(self, pod: PodInfo) -> str | None:
        gates = pod.spec.scheduling_gates
        return f"waiting for scheduling gates: [{' '.join(gate.name for gate in gates)}]" if gates else None

    def hints(self) -> list[Hint]:
        return [Hint(OwnPod, Change.SPEC, lambda pod, _: not pod.spec.scheduling_gates)]
