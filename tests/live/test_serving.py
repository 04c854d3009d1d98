import json
import ssl
import urllib.error

import pytest

from tests.support.control_plane import free_port, wait_for
from tests.support.live import bound, condition
from tests.support.objects import node, pod
from tests.support.scheduler_process import SchedulerProcess, trusting_context


def presenting(certificate_and_key):
    context = trusting_context()
    context.load_cert_chain(*certificate_and_key)
    return context


def test_anybody_may_probe_and_the_cluster_says_who_may_see_more(plane):
    scheduler = SchedulerProcess(plane, "--logging-format=json", "-v=10").ready()
    monitor = presenting(plane.authority.issue("prometheus", "system:monitoring"))
    stranger = presenting(plane.authority.issue("stranger"))

    assert [scheduler.get(path) for path in ("/healthz", "/livez", "/readyz")] == [(200, "ok")] * 3
    assert "[+]shutdown ok" in scheduler.get("/readyz?verbose")[1]
    assert [scheduler.get(path)[0] for path in ("/metrics", "/configz", "/readyz/shutdown")] == [403] * 3
    assert scheduler.get("/healthz", "not-a-token")[0] == 401
    assert scheduler.get("/metrics", plane.scheduler_token)[0] == 403
    assert wait_for(lambda: scheduler.get("/metrics", context=monitor)[0] == 200, "the cluster's authority")
    assert scheduler.get("/metrics", context=stranger)[0] == 403
    assert scheduler.get("/nothing", plane.token)[0] == 404
    configuration = json.loads(scheduler.get("/configz", plane.token)[1])["componentconfig"]
    assert configuration["profiles"][0]["schedulerName"] == "default-scheduler"

    assert all(json.loads(line)["msg"] for line in scheduler.log.splitlines())
    assert not [secret for secret in (plane.token, plane.scheduler_token, "not-a-token") if secret in scheduler.log]


def test_a_given_certificate_and_ciphers_are_used(plane):
    certificate = plane.ca_file
    scheduler = SchedulerProcess(
        plane,
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={certificate.with_suffix('.key')}",
        "--tls-cipher-suites=TLS_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    ).ready()
    context = ssl.create_default_context(cafile=certificate)
    context.maximum_version = ssl.TLSVersion.TLSv1_2

    assert scheduler.get("/livez", context=context) == (200, "ok")
    context.set_ciphers("ECDHE-RSA-AES128-GCM-SHA256")
    with pytest.raises(urllib.error.URLError):
        scheduler.get("/livez", context=context)


def test_an_unreachable_server_is_retried_and_readyz_says_so(plane):
    nowhere = f"https://127.0.0.1:{free_port()}"
    scheduler = SchedulerProcess(plane, kubeconfig=plane.write_kubeconfig("nowhere", {"token": "t"}, server=nowhere))

    assert len(scheduler.logged("connection refused")) == 1
    status, text = scheduler.get("/readyz", plane.token)
    assert (status, "the API server cannot be reached" in text) == (500, True)
    assert scheduler.get("/livez") == (200, "ok")
    scheduler.process.terminate()
    assert scheduler.process.wait(30) == 0


def test_metrics_have_the_names_labels_and_buckets_of_kube_scheduler(plane):
    plane.create(node("a"))
    schedulers = {
        name: SchedulerProcess(plane, original=name == "theirs", profiles=[{"schedulerName": name}])
        for name in ("ours", "theirs")
    }
    forms = {}
    for name, scheduler in schedulers.items():
        bound(plane, plane.create(pod(f"{name}-small", schedulerName=name)))
        condition(plane, plane.create(pod(f"{name}-huge", "64", schedulerName=name)))
        wait_for(lambda each=scheduler: each.metric("scheduler_pod_scheduling_attempts_count"), "success")
        forms[name] = {
            (sample.name, tuple(sorted(sample.labels)), f"{float(sample.labels.get('le', 0)):.9g}")
            for sample in scheduler.samples()
            if sample.name.startswith(("scheduler_", "rest_client_"))
        }

    names = {name for name, _, _ in forms["ours"]}
    assert forms["ours"] == {form for form in forms["theirs"] if form[0] in names}
    assert names >= {
        "scheduler_framework_extension_point_duration_seconds_bucket",
        "scheduler_pending_pods",
        "scheduler_pod_scheduling_attempts_bucket",
        "scheduler_pod_scheduling_sli_duration_seconds_bucket",
        "scheduler_preemption_attempts_total",
        "scheduler_preemption_victims_bucket",
        "scheduler_queue_incoming_pods_total",
        "scheduler_schedule_attempts_total",
        "scheduler_scheduling_attempt_duration_seconds_bucket",
    }
