"""Webhooks and admission policies, as far as which requests they match, and the events that tell of a refusal."""

from __future__ import annotations

from typing import NamedTuple

from bayplan.api.meta import Labels, Object, Struct, group_of
from bayplan.api.selectors import LabelSelector, selector_or_nothing

FAILED_CREATE = "FailedCreate"
_GROUP = "admissionregistration.k8s.io"


class Resource(NamedTuple):
    """What a request creates, in a namespace."""

    group: str
    plural: str
    subresource: str = ""

    @classmethod
    def of(cls, obj: Object) -> Resource:
        return cls(group_of(obj.api_version), obj.plural)


PODS, EVICTIONS = Resource("", "pods"), Resource("", "pods", "eviction")


class Rule(Struct, frozen=True):
    api_groups: tuple[str, ...] = ()
    api_versions: tuple[str, ...] = ()
    operations: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    resource_names: tuple[str, ...] = ()
    scope: str = ""

    def covers_new(self, resource: Resource) -> bool:
        subresources = f"/{resource.subresource}" if resource.subresource else "", "/*"
        names = {plural + subresource for plural in (resource.plural, "*") for subresource in subresources}
        return (
            not {resource.group, "*"}.isdisjoint(self.api_groups)
            and not {"v1", "*"}.isdisjoint(self.api_versions)
            and not {"CREATE", "*"}.isdisjoint(self.operations)
            and not names.isdisjoint(self.resources)
            and self.scope != "Cluster"
            and not self.resource_names
        )


class Selectors(Struct, frozen=True):
    namespace_selector: LabelSelector | None = None
    object_selector: LabelSelector | None = None

    def select(self, namespace: Labels, pod: Labels) -> bool:
        pairs = (self.namespace_selector, namespace), (self.object_selector, pod)
        return all(given is None or selector_or_nothing(given).matches(labels) for given, labels in pairs)


class ServiceReference(Struct, frozen=True):
    namespace: str = ""
    name: str = ""


class ClientConfig(Struct, frozen=True):
    """A URL is left out, since it may hold a token."""

    service: ServiceReference | None = None


class MatchCondition(Struct, frozen=True):
    name: str = ""


class Webhook(Selectors, frozen=True):
    name: str = ""
    client_config: ClientConfig = ClientConfig()
    failure_policy: str = ""
    rules: tuple[Rule, ...] = ()
    match_conditions: tuple[MatchCondition, ...] = ()

    @property
    def service_key(self) -> str:
        """Empty if it is called by URL."""
        service = self.client_config.service
        return f"{service.namespace}/{service.name}" if service else ""

    @property
    def fails_closed(self) -> bool:
        return self.failure_policy != "Ignore"

    def covers_new(self, resource: Resource) -> bool:
        return any(rule.covers_new(resource) for rule in self.rules)


class WebhookConfiguration(Object, frozen=True):
    api_version, namespaced = f"{_GROUP}/v1", False

    webhooks: tuple[Webhook, ...] = ()


class MutatingWebhookConfiguration(WebhookConfiguration, frozen=True):
    kind, plural = "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"


class ValidatingWebhookConfiguration(WebhookConfiguration, frozen=True):
    kind, plural = "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"


class MatchResources(Selectors, frozen=True):
    resource_rules: tuple[Rule, ...] = ()
    exclude_resource_rules: tuple[Rule, ...] = ()

    def match(self, namespace: Labels, labels: Labels, resource: Resource = PODS) -> bool:
        """Whether the creation of an object with these labels matches. With no rules, any resource does."""
        return (
            (not self.resource_rules or any(rule.covers_new(resource) for rule in self.resource_rules))
            and not any(rule.covers_new(resource) for rule in self.exclude_resource_rules)
            and self.select(namespace, labels)
        )


class AdmissionPolicySpec(Struct, frozen=True):
    match_constraints: MatchResources = MatchResources()


class AdmissionPolicy(Object, frozen=True):
    namespaced = False

    spec: AdmissionPolicySpec = AdmissionPolicySpec()


class ValidatingAdmissionPolicy(AdmissionPolicy, frozen=True):
    api_version, kind, plural = f"{_GROUP}/v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies"


class MutatingAdmissionPolicy(AdmissionPolicy, frozen=True):
    api_version, kind, plural = f"{_GROUP}/v1beta1", "MutatingAdmissionPolicy", "mutatingadmissionpolicies"


class PolicyBindingSpec(Struct, frozen=True):
    policy_name: str = ""
    match_resources: MatchResources = MatchResources()
    validation_actions: tuple[str, ...] = ()


class PolicyBinding(Object, frozen=True):
    namespaced = False

    spec: PolicyBindingSpec = PolicyBindingSpec()


class ValidatingAdmissionPolicyBinding(PolicyBinding, frozen=True):
    api_version, kind, plural = f"{_GROUP}/v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"


class MutatingAdmissionPolicyBinding(PolicyBinding, frozen=True):
    api_version, kind, plural = f"{_GROUP}/v1beta1", "MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings"


WEBHOOK_KINDS = (MutatingWebhookConfiguration, ValidatingWebhookConfiguration)


class InvolvedObject(Struct, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""


class EventSeries(Struct, frozen=True):
    last_observed_time: str | None = None


class Event(Object, frozen=True):
    """Only those whose reason is `FAILED_CREATE` are read."""

    api_version, kind, plural = "v1", "Event", "events"

    involved_object: InvolvedObject = InvolvedObject()
    reason: str = ""
    message: str = ""
    last_timestamp: str | None = None
    event_time: str | None = None
    series: EventSeries = EventSeries()

    @property
    def last_seen(self) -> str | None:
        times = self.series.last_observed_time, self.last_timestamp, self.event_time, self.metadata.creation_timestamp
        return next(filter(None, times), None)
