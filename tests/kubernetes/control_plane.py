"""A real kube-apiserver and etcd on 127.0.0.1, with RBAC on. No kubelet, scheduler or controller runs."""

import json
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import requests
import trustme
import yaml

from hotfire.backends.process import free_port
from hotfire.packages.conda import conda_environment
from tests.project import ROOT, wait_until

ADMIN_TOKEN = "of-the-admin"


def _program(package, name):
    return f"{conda_environment([package], print).prefix}/bin/{name}"


@contextmanager
def _running(command, log):
    with log.open("w") as output, subprocess.Popen(list(map(str, command)), stdout=output, stderr=output) as process:
        try:
            yield process
        finally:
            process.kill()


class _Relaying(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as upstream:
            other = {self.request: upstream, upstream: self.request}
            while not self.server.is_cut:
                for side in select.select(list(other), [], [], 0.1)[0]:
                    if not (data := side.recv(1 << 16)):
                        return
                    other[side].sendall(data)


class Relay(socketserver.ThreadingTCPServer):
    """A way to the API server that can be cut."""

    daemon_threads, is_cut = True, False

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Relaying)
        self.target, self.port = target, self.server_address[1]


class ControlPlane:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url, self.ca = f"https://127.0.0.1:{self.port}", folder / "ca.pem"
        authority = trustme.CA()
        self.certificate = authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
        authority.cert_pem.write_to_path(self.ca)
        self.certificate.private_key_pem.write_to_path(folder / "key.pem")
        self.certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
        (folder / "tokens").write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n")

    def tls_for_a_server(self):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.certificate.configure_cert(context)
        return context

    def call(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}", "Content-Type": kind}
        with requests.Session() as session:
            session.trust_env = False
            data = body and json.dumps(body)
            return session.request(method, self.url + path, data=data, headers=headers, verify=self.ca, timeout=30)

    def is_ready(self):
        with suppress(requests.RequestException):
            return self.call("GET", "/readyz").ok

    def create(self, resource, namespace=None):
        version, kind = resource["apiVersion"], resource["kind"].lower()
        plural = kind + "es" if kind.endswith("s") else kind[:-1] + "ies" if kind.endswith("y") else kind + "s"
        place = f"/namespaces/{namespace}" if namespace else ""
        answer = self.call("POST", f"/{'apis' if '/' in version else 'api'}/{version}{place}/{plural}", resource)
        assert answer.ok, answer.text
        return answer.json()

    def pods(self, namespace):
        return self.call("GET", f"/api/v1/namespaces/{namespace}/pods").json()["items"]

    def new_namespace(self, name, *, forwards=False, without=None):
        """With the shipped account and Role, less the rules for one resource. Gives the account's token."""
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        text = (ROOT / "runners/kubernetes/rights.yaml").read_text()
        for resource in yaml.safe_load_all(text.replace("# - {", "- {") if forwards else text):
            if "rules" in resource:
                resource["rules"] = [rule for rule in resource["rules"] if rule["resources"] != [without]]
            self.create(resource, name)
        order = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
        return self.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts/hotfire/token", order).json()["status"][
            "token"
        ]

    @contextmanager
    def behind_a_relay(self):
        with Relay(self.port) as relay:
            threading.Thread(target=relay.serve_forever, daemon=True).start()
            yield relay
            relay.shutdown()

    def write_kubeconfig(self, path, namespace, token, port=None):
        cluster = {"server": f"https://127.0.0.1:{port or self.port}", "certificate-authority": str(self.ca)}
        config = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
        }
        Path(path).write_text(yaml.safe_dump(config))
        return str(path)


@contextmanager
def control_plane(folder):
    plane, store, peers = ControlPlane(folder), *(f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = [
        *(_program("etcd ==3.4.16", "etcd"), "--data-dir", folder / "etcd", "--unsafe-no-fsync"),
        *("--listen-client-urls", store, "--advertise-client-urls", store, "--listen-peer-urls", peers),
    ]
    options = {
        "etcd-servers": store,
        # The cache needs a newer etcd than conda-forge's.
        "watch-cache": "false",
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": plane.port,
        "service-cluster-ip-range": "10.0.0.0/24",
        "tls-cert-file": folder / "cert.pem",
        "tls-private-key-file": folder / "key.pem",
        "token-auth-file": folder / "tokens",
        "authorization-mode": "RBAC",
        "service-account-issuer": plane.url,
        "service-account-key-file": folder / "cert.pem",
        "service-account-signing-key-file": folder / "key.pem",
        "disable-admission-plugins": "ServiceAccount",
        "kubelet-preferred-address-types": "InternalIP",
        # The node's double speaks WebSockets, and not SPDY.
        "feature-gates": "TranslateStreamCloseWebsocketRequests=false",
    }
    server = [_program("kubernetes-server ==1.34.3", "kube-apiserver"), *(f"--{k}={v}" for k, v in options.items())]
    with ExitStack() as stack:
        stack.enter_context(_running(etcd, folder / "etcd.log"))
        stack.enter_context(_running(server, folder / "server.log"))
        wait_until(plane.is_ready, 120)
        yield plane
