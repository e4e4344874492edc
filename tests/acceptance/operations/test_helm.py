"""The Helm chart, as far as it can be checked without a cluster."""

import json
import os
import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml

from harness import ROOT, call, cli, wait_for

CHART = ROOT / "deploy/helm/toolyard"
HELM_VERSION = "4.2.0"
OLDEST_KUBERNETES, NEWEST_KUBERNETES = "1.25", "1.37"
KEY = "the-key-from-the-secret"

CONFIG = """
include: [more.yaml]
auth:
  keys: [{name: reader, key: "${file:/run/secrets/callers/reader}"}]
sources:
  work: {kind: files, root: "${TOOLYARD_DATA}/work", per: thread}
tools:
  greet: {description: Greet someone., params: {name: string}, content: "Grüezi <{{ args.name }}> 😀"}
"""
LEAST = {
    "image": {"repository": "registry.example.com/toolyard"},
    "database": {"existingSecret": "postgres"},
    "apiKey": {"existingSecret": "keys"},
    "config": "tools: {}\n",
}
MOST = LEAST | {
    "image": {"repository": "registry.example.com:5000/toolyard", "tag": "1.10"},
    "imagePullSecrets": [{"name": "registry"}],
    "config": CONFIG,
    "configFiles": {"more.yaml": "  toolkits:\r\n    files: {kind: files, source: work}"},
    "secretFiles": ["callers", "billing.example.com"],
    "env": [{"name": "REGION", "value": "eu"}],
    "envFrom": [{"secretRef": {"name": "more"}}],
    "persistence": {"storageClass": "nfs", "size": "1Ti"},
    "drainDelaySeconds": 3,
    "service": {"type": "LoadBalancer", "port": 80, "annotations": {"a": "true"}},
    "ingress": {
        "enabled": True,
        "className": "haproxy",
        "host": "tools.example.com",
        "tlsSecret": "tls",
        "annotations": {"a": "900"},
    },
    "resources": {"limits": {"memory": "2Gi"}},
    "podAnnotations": {"a": "b"},
    "nodeSelector": {"kubernetes.io/os": "linux"},
    "tolerations": [{"key": "tools", "operator": "Exists"}],
    "affinity": {"podAntiAffinity": {}},
    "topologySpreadConstraints": [
        {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
    ],
}
EXISTING = LEAST | {
    "config": "",
    "existingConfigMap": "own-config",
    "apiKey": {"enabled": False},
    "persistence": {"existingClaim": "own-claim"},
}
ALONE = LEAST | {
    "replicaCount": 1,
    "persistence": {"enabled": False},
    "podDisruptionBudget": {"enabled": False},
    "ingress": {"enabled": True, "host": "*.example.com"},
}
EACH_SET = pytest.mark.parametrize(
    ("values", "kinds"),
    [
        pytest.param(LEAST, {"ConfigMap", "PersistentVolumeClaim", "PodDisruptionBudget"}, id="least"),
        pytest.param(
            MOST, {"ConfigMap", "PersistentVolumeClaim", "PodDisruptionBudget", "Ingress"}, id="most"
        ),
        pytest.param(EXISTING, {"PodDisruptionBudget"}, id="existing"),
        pytest.param(ALONE, {"ConfigMap", "Ingress"}, id="alone"),
    ],
)


def find_or_install_helm():
    folder = ROOT / f"target/helm-{HELM_VERSION}"
    if found := shutil.which("helm") or shutil.which("helm", path=folder / "bin"):
        return found
    installer = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    assert installer, "Install helm, or micromamba, with which these tests get it from conda-forge."
    source = ["--override-channels", "--channel", "conda-forge", f"kubernetes-helm={HELM_VERSION}"]
    subprocess.run(
        [installer, "create", "--yes", "--quiet", "--prefix", folder, *source], check=True, timeout=900
    )
    return folder / "bin/helm"


@pytest.fixture(scope="module")
def helm(tmp_path_factory):
    program, file = find_or_install_helm(), tmp_path_factory.mktemp("helm") / "values.json"

    def run(*command, values):
        file.write_text(json.dumps(values, ensure_ascii=False), encoding="utf-8")
        whole = [program, *command, CHART, "--values", file]
        return subprocess.run(whole, capture_output=True, encoding="utf-8", timeout=120)

    return run


@pytest.fixture
def render(helm):
    def render(values):
        done = helm("template", "shop", values=values)
        assert done.returncode == 0, done.stderr
        return {each["kind"]: each for each in yaml.safe_load_all(done.stdout) if each}

    return render


def pod_of(manifests):
    pod = manifests["Deployment"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    return pod, container


@EACH_SET
def test_it_passes_the_linter_and_the_schemas_of_kubernetes(helm, render, values, kinds):
    linted = helm("lint", "--strict", values=values)
    assert linted.returncode == 0, linted.stdout + linted.stderr

    manifests = render(values)
    assert manifests.keys() == {"Deployment", "Service", *kinds}
    for version in (OLDEST_KUBERNETES, NEWEST_KUBERNETES):
        for manifest in manifests.values():
            kubernetes_validate.validate(manifest, version, strict=True)


def test_the_schemas_would_catch_a_misspelt_field(render):
    manifests = render(LEAST)
    pod_of(manifests)[1]["readynessProbe"] = {}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifests["Deployment"], NEWEST_KUBERNETES, strict=True)


def test_its_versions_are_the_servers_and_the_oldest_that_is_checked():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert cli("--version", cwd=ROOT).stdout.split()[1] == chart["appVersion"]
    assert chart["kubeVersion"] == f">={OLDEST_KUBERNETES}.0-0"


@pytest.mark.parametrize(
    ("values", "config", "claim"),
    [(MOST, "shop-toolyard", "shop-toolyard"), (EXISTING, "own-config", "own-claim")],
)
def test_its_parts_name_each_other(render, values, config, claim):
    manifests = render(values)
    pod, container = pod_of(manifests)
    volumes = {each["name"]: each for each in pod["volumes"]}
    assert [mount["name"] for mount in container["volumeMounts"]] == list(volumes)
    assert not any("subPath" in mount for mount in container["volumeMounts"])
    assert volumes["config"]["configMap"]["name"] == config
    assert volumes["data"]["persistentVolumeClaim"]["claimName"] == claim
    assert {each["metadata"]["name"] for each in manifests.values()} == {"shop-toolyard"}

    selector = manifests["Service"]["spec"]["selector"]
    assert selector.items() <= manifests["Deployment"]["spec"]["template"]["metadata"]["labels"].items()
    assert manifests["PodDisruptionBudget"]["spec"]["selector"] == {"matchLabels": selector}


def test_the_pod_is_restricted_and_is_replaced_without_a_gap(render):
    manifests = render(LEAST)
    pod, container = pod_of(manifests)
    restricted = {"runAsNonRoot": True, "runAsUser": 10001, "seccompProfile": {"type": "RuntimeDefault"}}
    assert restricted.items() <= pod["securityContext"].items()
    assert container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    assert (pod["automountServiceAccountToken"], pod["enableServiceLinks"]) == (False, False)
    assert pod["shareProcessNamespace"]
    assert manifests["Deployment"]["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    assert manifests["PersistentVolumeClaim"]["spec"]["accessModes"] == ["ReadWriteMany"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"image": {}}, "No image is published"),
        ({"database": {}}, "Set database.existingSecret"),
        ({"apiKey": {}}, "Set apiKey.existingSecret"),
        ({"config": ""}, "Give a config"),
        ({"config": {"tools": {}}}, "config"),
        ({"existingConfigMap": "own"}, "one or the other"),
        ({"configFiles": {"toolyard.yaml": ""}}, "not in configFiles"),
        ({"configFiles": {"tools/a.yaml": ""}}, "tools/a.yaml"),
        ({"drainDelaySeconds": 75}, "must be more than drainDelaySeconds"),
        ({"drainDelaySeconds": "15s"}, "drainDelaySeconds"),
        ({"persistence": {"enabled": False, "existingClaim": "own"}}, "needs persistence.enabled"),
        ({"ingress": {"enabled": True}}, "Set ingress.host"),
        ({"env": [{"name": "TOOLYARD_LISTEN", "value": ":80"}]}, "sets TOOLYARD_LISTEN itself"),
        ({"podDisruptionBudget": {"maxUnavailable": 0}}, "maxUnavailable"),
        ({"secretFiles": ["../etc"]}, "secretFiles"),
        ({"replicas": 3}, "replicas"),
    ],
)
def test_values_that_cannot_work_are_refused(helm, change, complaint):
    done = helm("template", "shop", values=LEAST | change)
    assert done.returncode == 1
    assert complaint in done.stderr


def test_the_manuals_command_renders(helm, tmp_path):
    command = re.search(r"helm upgrade(?:.*\\\n)*.*", (ROOT / "docs/kubernetes.md").read_text())[0]
    (tmp_path / "toolyard.yaml").write_text(CONFIG, encoding="utf-8")
    command = command.replace("=toolyard.yaml", f"={tmp_path}/toolyard.yaml")
    flags = [word for pair in re.findall(r"(--set\S*) (\S+)", command) for word in pair]
    done = helm("template", "shop", *flags, values={})
    assert done.returncode == 0, done.stderr


def project(folder, files):
    """As the kubelet writes a volume: links through `..data`, which it swaps."""
    version = folder / f"..{os.urandom(4).hex()}"
    version.mkdir(parents=True)
    for name, text in files.items():
        (version / name).write_bytes(text.encode())
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")


def test_the_server_checks_serves_reloads_and_drains_with_what_the_pod_is_given(
    render, serve, postgres, tmp_path
):
    manifests = render(MOST)
    pod, container = pod_of(manifests)
    files = manifests["ConfigMap"]["data"]
    assert files == {"toolyard.yaml": CONFIG, **MOST["configFiles"]}

    # `tmp_path` stands for the container's root.
    mounts = {each["name"]: tmp_path / each["mountPath"].lstrip("/") for each in container["volumeMounts"]}
    files["toolyard.yaml"] = CONFIG.replace("/run/secrets", f"{tmp_path}/run/secrets")
    project(mounts["config"], files)
    [callers] = [each for each in pod["volumes"] if each.get("secret") == {"secretName": "callers"}]
    project(mounts[callers["name"]], {"reader": "the-key-from-a-mounted-file"})
    mounts["data"].mkdir()
    secrets = {("postgres", "url"): postgres.new_database(), ("keys", "api-key"): KEY}

    def value_of(variable):
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            return secrets[reference["name"], reference["key"]]
        return f"{tmp_path}{value}" if (value := variable["value"]).startswith("/") else value

    env = {each["name"]: value_of(each) for each in container["env"]}
    checked = cli("check", cwd=tmp_path, env=env)
    assert checked.returncode == 0, checked.stderr

    server = serve(env=env, key=KEY)

    def probe(name):
        return server.http.get(container[f"{name}Probe"]["httpGet"]["path"], headers={"Authorization": ""})

    assert [probe(name).status_code for name in ("startup", "liveness", "readiness")] == [200] * 3
    reader = {"Authorization": "Bearer the-key-from-a-mounted-file"}
    assert server.run(call("greet", name="Zoë"), headers=reader)["content"] == "Grüezi <Zoë> 😀"

    project(mounts["config"], files | {"toolyard.yaml": files["toolyard.yaml"].replace("Grüezi", "Hoi")})
    wait_for(lambda: server.run(call("greet", name="Zoë"))["content"].startswith("Hoi"))

    server.process.terminate()
    wait_for(lambda: probe("readiness").status_code == 503)
    assert probe("liveness").status_code == 200
    assert server.run(call("greet", name="Zoë"))["status"] == "success"
    assert server.process.wait(pod["terminationGracePeriodSeconds"]) == 0
