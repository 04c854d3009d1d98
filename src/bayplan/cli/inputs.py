"""The flags that all offline commands share, and the scenario that they describe."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, NamedTuple

from cyclopts import Parameter, validators

from bayplan.api.errors import InputError
from bayplan.cli.terminal import warn

if TYPE_CHECKING:
    from bayplan.config.gates import FeatureGates
    from bayplan.config.schema import Configuration
    from bayplan.framework import Object, Plugin
    from bayplan.offline.reading import Reading
    from bayplan.planning.scenario import Scenario


class Setup(NamedTuple):
    """The scheduler that the flags describe."""

    gates: FeatureGates
    config: Configuration
    plugins: Sequence[type[Plugin]]
    custom_kinds: Sequence[type[Object]]
    # Those of its own configuration, and of any that it is compared with.
    scheduler_names: Sequence[str]
    warnings: Sequence[str]


@Parameter(name="*", group="Input")
@dataclass(frozen=True, kw_only=True)
class Input:
    files: Annotated[tuple[str, ...], Parameter(name=["--filename", "-f"], allow_leading_hyphen=True)] = ()
    """A YAML or JSON file, a folder, or - for standard input. Repeat it to lay manifests over a dump."""
    cluster: bool = False
    """Start from the live cluster, which is only read. Files go on top."""
    kubeconfig: str | None = None
    """For --cluster; $KUBECONFIG or ~/.kube/config otherwise."""
    context: str | None = None
    """For --cluster; the kubeconfig's current context otherwise."""
    namespace: Annotated[str, Parameter(name=["--namespace", "-n"])] = "default"
    """For objects that name none."""
    config: str | None = None
    """A KubeSchedulerConfiguration file."""
    plugin: tuple[str, ...] = ()
    """A .py file or a module with plugins, for the configuration to enable. Repeatable."""
    feature_gates: tuple[str, ...] = ()
    """Such as A=true,B=false."""
    kubernetes_version: str = "1.34"
    """Whose defaults to follow: 1.34 to 1.36."""
    call_extenders: Annotated[bool, Parameter(negative=())] = False
    """Send pods and nodes to the configuration's extenders to be judged. They are never asked to bind."""
    seed: int = 0
    """Breaks ties; the same seed gives the same answer."""
    runs: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=10_000))] = None
    """Ask this often, breaking ties and sampling nodes as kube-scheduler may. It is yes only if it always is."""

    def setup(self, compared: Mapping[str, Configuration] | None = None) -> Setup:
        from bayplan.config.gates import FeatureGates
        from bayplan.plugins.user import custom_kinds, load_plugins, unused_plugin_warnings

        gates = FeatureGates.parse(self.feature_gates, self.kubernetes_version)
        config = read_configuration(self.config, gates)
        configs = {self.config or "": config, **(compared or {})}
        plugins = load_plugins(self.plugin, configs)
        names = [profile.scheduler_name for each in configs.values() for profile in each.profiles]
        warnings = unused_plugin_warnings(plugins, *configs.values())
        return Setup(gates, config, plugins, custom_kinds(plugins), names, warnings)

    def load(
        self,
        progress: Callable[[str], None] | None = None,
        *,
        nodes_come_later: bool = False,
        hold_edits: bool = False,
        setup: Setup | None = None,
    ) -> Scenario:
        from bayplan.offline.loading import load
        from bayplan.offline.reading import read
        from bayplan.planning.scenario import Scenario

        if not self.files and not self.cluster:
            raise InputError("there is no input; give a dump or manifests with -f PATH, or a live one with --cluster")
        if (self.kubeconfig or self.context) and not self.cluster:
            raise InputError("--kubeconfig and --context say which cluster --cluster reads; add it, or drop them")
        started = time.perf_counter()
        # Nearly all that is allocated lives to the end, so looking for garbage often is wasted time.
        gc.set_threshold(200_000, 20, 100)
        setup = setup or self.setup()
        reading = read(self.files, namespace=self.namespace, extra_kinds=setup.custom_kinds, progress=progress)
        reading.warnings[:0] = setup.warnings
        if self.cluster:
            self._lay_over_cluster(reading, setup.custom_kinds)
        store = load(reading, setup.scheduler_names, nodes_come_later=nodes_come_later, hold_edits=hold_edits)
        seconds = time.perf_counter() - started
        return Scenario(
            store,
            setup.config,
            setup.gates,
            setup.plugins,
            seed=self.seed,
            call_extenders=self.call_extenders,
            namespace=self.namespace,
            load_seconds=seconds,
        )

    def _lay_over_cluster(self, reading: Reading, custom_kinds: Sequence[type[Object]]) -> None:
        from bayplan.api.kinds import KINDS
        from bayplan.api.node import Node
        from bayplan.live.listing import list_cluster
        from bayplan.offline.reading import Document

        objects, warnings = list_cluster(self.kubeconfig, self.context, [*KINDS.values(), *custom_kinds])
        reading.documents[:0] = (Document(obj, "the cluster", layer=-1) for obj in objects)
        reading.warnings[:0] = warnings
        if not any(isinstance(document.obj, Node) for document in reading.documents):
            warn(warnings)  # loading may now fail for want of nodes, and these may say why


NO_INPUT = Input()


def read_configuration(path: str | None, gates: FeatureGates) -> Configuration:
    """The file's configuration, or the default one."""
    from bayplan.config.load import parse_configuration
    from bayplan.offline.reading import read_document

    document = read_document(path) if path else None
    try:
        return parse_configuration({} if path and document is None else document, gates)
    except InputError as error:
        raise InputError(f"{path}: {error}" if path else str(error)) from None
