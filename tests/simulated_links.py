"""A project of several stacks on simulated meshes. Its `pulumi up` runs the real guards, and can be killed."""

import json
from base64 import b64encode
from dataclasses import replace
from pathlib import Path
from threading import RLock
from types import SimpleNamespace

from click.testing import CliRunner

from linkerd_stack import pki
from linkerd_stack.checks.changes.change import Change
from linkerd_stack.checks.changes.snapshots import snapshot_of
from linkerd_stack.checks.guards import linked_trust, trust
from linkerd_stack.cli.main import main
from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.live import links
from linkerd_stack.cluster.preflight.mesh import judged
from linkerd_stack.findings import Refused, errors_in
from linkerd_stack.operations import members, stack, staleness
from linkerd_stack.render.links import LINK_API, credentials_name, kubeconfig
from linkerd_stack.settings.authorities import authorities
from linkerd_stack.settings.files import files_in
from tests.lab.pki import Credential
from tests.simulated_mesh import SimulatedClient, SimulatedMesh

NAMESPACE = "linkerd-multicluster"


class Killed(Exception):
    pass


class Project:
    def __init__(self, monkeypatch, folder, names=("west", "east")):
        monkeypatch.chdir(folder)
        self.meshes = {name: SimulatedMesh() for name in names}
        self.credentials = {name: {} for name in names}
        """By cluster: those that it has a token for, and whether it mirrors them."""
        self.tokens = {name: set() for name in names}
        self.unreachable, self.contacted, self.cut_short, self.history = set(), [], set(), []
        self.steps_to_live = None
        self._lock, self._shown = RLock(), {}
        for name in names:
            self.file(name).write_text(f"# The {name} cluster.\nconfig:\n  kubernetes:context: {name}  # pinned\n")
            self.add(name, f"  kubernetes:clusterIdentifier: {name}\n  linkerd:ha: false\n")
        monkeypatch.setattr(stack, "Client", lambda target: _Client(self, target.context))
        monkeypatch.setattr(stack, "require_own_cluster", lambda *_: None)
        monkeypatch.setattr(links, "Client", self._with_a_token)
        monkeypatch.setattr(members, "Updates", lambda pulumi, *_: self._updates(pulumi.name))
        monkeypatch.setattr(members, "Restart", lambda client, *_: self._restarter(client.name))

    def file(self, name):
        return Path(f"Pulumi.{name}.yaml")

    def add(self, name, text):
        self.file(name).write_text(self.file(name).read_text() + text)

    def settings(self, name):
        return stack.load_stack(str(self.file(name)), files_in(Path())).settings

    def roots(self, name):
        return [root.name for root in self.settings(name).trust.roots]

    def run(self, command):
        result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
        return result.exit_code, result.output

    def json(self, command):
        report = json.loads(CliRunner().invoke(main, [*command.split(), "--json"], catch_exceptions=False).stdout)
        return report | {"codes": [each["code"] for each in report["findings"]]}

    def live(self, name):
        return staleness.running_mesh(_Client(self, name), self.settings(name))

    def preview(self, name, installed=True):
        """The guards' findings."""
        live, mesh = self.live(name), self.meshes[name]
        offers = {
            each: SimpleNamespace(kubeconfig=_kubeconfig(each), control_plane_namespace="linkerd")
            for each in self._offers(name)
        }
        after = snapshot_of(live.settings, mesh.pems(live.settings))
        change = Change(
            live.settings, after, live.snapshot, None, live.cluster, live, linked=live.linked, offers=offers
        )
        change = change if installed else replace(change, before=None, live=None)
        return judged(change, [trust.GUARD, linked_trust.GUARD])

    def up(self, name):
        self.step(f"check {name}")
        if errors := errors_in(self.preview(name)):
            raise Refused(errors)
        settings, mesh = self.settings(name), self.meshes[name]
        with self._lock:
            self.cut_short.add(name)
            for root in (root for root in settings.trust.roots if root.pem and root.name not in mesh.roots):
                mesh.roots[root.name] = Credential(None, pki.read_certificates(root.pem)[0])
            roots = (root.name for root in settings.trust.roots)
            mesh.up(*roots, signer=authorities(settings)["identity"].signer.name)
            mirrors = {link.name: link.mirror for link in settings.multicluster.active_links}
            self.tokens[name] = set(mirrors)
            known = {*self.credentials[name], *self._offers(name)}
            self.credentials[name] = {other: mirror for other, mirror in mirrors.items() if other in known}
            self.step(f"up {name}")
            self.cut_short.remove(name)

    def restart(self, name):
        """Only what `linkerd-stack restart` would, and in its order."""
        mesh = self.meshes[name]
        for workload in ("identity", "proxy-injector", "destination", "web", "cart"):
            stale = {each.pod.name for each in staleness.stale_pods(self.live(name), "identity")}
            with self._lock:
                if any(pod.name in stale for pod in mesh.of(workload)):
                    mesh.tick()
                    if workload == "identity":
                        mesh.start_identity_rollout()
                        mesh.finish_identity_rollout()
                    else:
                        mesh.restart(workload)
                    self.step(f"restart {name} {workload}", may_kill=workload == "web")
        return []

    def trusted(self, name):
        """The roots of its bundle and of each proxy's, as `cluster/name` of whoever has the key."""
        owners = {
            root.certificate: f"{cluster}/{root_name}"
            for cluster, mesh in reversed(self.meshes.items())
            for root_name, root in mesh.roots.items()
            if root.key
        }
        mesh = self.meshes[name]
        bundles = [mesh.bundle, *(pod.trusts for pod in mesh.pods)]
        return {frozenset(owners[mesh.roots[each].certificate] for each in bundle) for bundle in bundles}

    def objects(self, name):
        with self._lock:
            mesh = self.meshes[name]
            state = repr((mesh.now, mesh.pods, mesh.more, self.credentials[name]))
            if self._shown.get(name, [None])[0] != state:
                self._shown[name] = state, SimulatedClient([*mesh.objects(), *self._link_objects(name)])
            return self._shown[name][1]

    def step(self, what, may_kill=True):
        """Every state on the way must carry traffic."""
        self.history.append(what)
        with self._lock:
            for name, mesh in self.meshes.items():
                assert _accepts(mesh, mesh), self.history
                for other in (self.meshes[each] for each, mirror in self.credentials[name].items() if mirror):
                    assert _accepts(mesh, other) and _accepts(other, mesh), self.history
        if self.steps_to_live is not None and may_kill:
            self.steps_to_live -= 1
            if self.steps_to_live < 0:
                raise Killed

    def _offers(self, name):
        return [other for other, tokens in self.tokens.items() if name in tokens]

    def _link_objects(self, name):
        mesh = self.meshes[name]
        for root in (each for each in mesh.bundle if mesh.roots[each].key):
            secret = f"linkerd-trust-anchor-{root}".removesuffix("-initial")
            yield mesh._secret(secret, mesh.roots[root].certificate_pem, mesh.now)
        for other, mirror in self.credentials[name].items():
            data = {"kubeconfig": b64encode(_kubeconfig(other).encode()).decode()}
            metadata = {"name": credentials_name(other), "namespace": NAMESPACE}
            yield {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
            if mirror:
                yield {"apiVersion": LINK_API, "kind": "Link", "metadata": metadata | {"name": other}, "spec": {}}

    def _with_a_token(self, target):
        name = json.loads(target.kubeconfig)["users"][0]["user"]["token"]
        self.contacted.append(name)
        return _Client(self, name, has_only_a_token=True)

    def _updates(self, name):
        return SimpleNamespace(
            recover=lambda: name in self.cut_short, refuse_other_changes=lambda: None, up=lambda: self.up(name)
        )

    def _restarter(self, name):
        return SimpleNamespace(run=lambda: self.restart(name), wait_for_control_plane=lambda: None)


class _Client(SimulatedClient):
    """Shows the mesh as it is at each request."""

    def __init__(self, project, name, has_only_a_token=False):
        self._project, self.name, self._has_only_a_token = project, name, has_only_a_token

    @property
    def _objects(self):
        return self._project.objects(self.name)._objects

    def list(self, path, *arguments, **options):
        if self._has_only_a_token and self.name in self._project.unreachable:
            raise ClusterError(f"the cluster at https://{self.name} cannot be reached")
        assert not (self._has_only_a_token and "/secrets" in path), "a link's token may read no Secret"
        return super().list(path, *arguments, **options)


def _kubeconfig(name):
    return kubeconfig(f"https://{name}.invalid", "", name)


def _accepts(mesh, other):
    signers = {other.signer, *(pod.signed_by for pod in other.pods)}
    bundles = {mesh.bundle, *(pod.trusts for pod in mesh.pods)}
    needed = {other.roots[name].certificate for name in signers}
    return all(needed <= {mesh.roots[name].certificate for name in bundle} for bundle in bundles)
