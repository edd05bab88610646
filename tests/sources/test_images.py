"""Images on the real daemon."""

import base64
import io
import json
import os
import subprocess

import docker
import pytest

from hotfire.backends.docker.container import gpu_options
from hotfire.common.files import fingerprint
from hotfire.host.gpus.gpu import Gpu
from hotfire.host.runner_profile import Runner
from hotfire.sources.image import pull_image
from tests.project import MIB, scenarios, wait_until
from tests.sources.services import make_wheel, registry, serving_files


def log_of(run, version=None):
    return (run.out / run.cell(version)["log"]).read_text()


def test_a_container_is_labelled_capped_and_published_on_loopback_only(project, daemon, double_image, new_containers):
    for name in ("weights", "data"):
        (project.folder / name).mkdir()
    project.env |= {"INHERITED": "yes", "HF_TOKEN": "hub-sesame", "HF_ENDPOINT": "http://mirror.example"}
    settings = {"volumes": "./data:/data", "shm_size": "256MiB", "ulimits": {"nofile": "1024:4096"}}
    args = "--host 0.0.0.0 --start-delay 2 --say-env HF_TOKEN --say {model} --journal /data/journal"
    matrix = project.write(
        image=double_image,
        command=None,
        args=args,
        models="./weights",
        memory="200MiB",
        docker=settings,
        env={"OWN": 1},
    )
    process = project.start("run", matrix)
    # The daemon lists a container a moment before it can describe it.
    wait_until((project.folder / "data/journal").exists)
    container = daemon.containers.get(new_containers().pop()).attrs
    run = project.finish(process)
    host, env = container["HostConfig"], dict(entry.split("=", 1) for entry in container["Config"]["Env"])
    assert run.code == 0, run
    assert host["PortBindings"] == {"8000/tcp": [{"HostIp": "127.0.0.1", "HostPort": ""}]}
    assert (host["Memory"], host["MemorySwap"], host["ShmSize"]) == (200 * MIB, 200 * MIB, 256 * MIB)
    assert host["Ulimits"] == [{"Name": "nofile", "Soft": 1024, "Hard": 4096}]
    assert {mount["Destination"]: mount["RW"] for mount in container["Mounts"]} == {
        "/data": True,
        "/hotfire/hub": True,
        "/hotfire/models/weights": False,
    }
    assert (
        env.items()
        >= {
            "OWN": "1",
            "HF_TOKEN": "hub-sesame",
            "HF_ENDPOINT": "http://mirror.example",
            "NVIDIA_VISIBLE_DEVICES": "void",
        }.items()
    )
    assert "INHERITED" not in env
    assert log_of(run).startswith("/hotfire/models/weights\nHF_TOKEN=***\n")
    assert run.cell()["environment"]["image_digest"] == daemon.images.get(double_image).id
    assert run.cell()["memory"]["host"]["measured_by"].startswith("cgroup")
    assert new_containers() == set()


def test_failures_in_containers_are_told_apart(project, double_image, new_containers):
    bus_error = "--fault signal --fault-code 7"
    versions = scenarios(
        dies_at_start="--exit-at-start 3",
        child_killed={"args": "--child hog", "memory": "100MiB"},
        aborts="--fault signal --fault-code 6",
        default_shm=bus_error,
        own_shm={"args": bus_error, "docker": {"shm_size": "1MiB"}},
        no_entrypoint={"docker": {"entrypoint": "/no/such/program"}},
        # The daemon quotes the path in its refusal, as it quotes the words of the NVIDIA toolkit's hook.
        needs_a_newer_driver={"docker": {"entrypoint": ["/unsatisfied condition: cuda>=12.8"]}},
        no_image={"image": "127.0.0.1:1/absent:1"},
    )
    run = project.run(image=double_image, command="--host 0.0.0.0", versions=versions)
    assert {cell["version"]: (cell["verdict"], cell["failure"] and cell["failure"]["cause"]) for cell in run.cells} == {
        "dies_at_start": ("fail", "crash"),
        "child_killed": ("fail", "host_oom"),
        "aborts": ("fail", "crash"),
        "default_shm": ("unknown", None),
        "own_shm": ("fail", "shared_memory"),
        "no_entrypoint": ("unknown", None),
        "needs_a_newer_driver": ("fail", "unsupported_gpu"),
        "no_image": ("unknown", None),
    }
    assert "SIGABRT" in run.cell("aborts")["failure"]["evidence"]
    assert "could not be pulled" in run.cell("no_image")["trouble"]
    assert new_containers() == set()


def test_a_container_that_someone_else_stops_is_not_the_engines_crash(project, daemon, double_image, new_containers):
    process = project.start("run", project.write(image=double_image, command="--start-delay 600 --say HERE"))
    log = project.out / "cells/default-c1/engine.log"
    wait_until(lambda: log.exists() and "HERE" in log.read_text())
    daemon.api.stop(new_containers().pop())
    run = project.finish(process)
    assert (run.code, "stopped the engine's container" in run.stdout) == (125, True)


def test_a_daemon_that_cannot_give_gpus_is_unknown(project, daemon, double_image, add_gpus, new_containers):
    add_gpus(project, 24_000)
    run = project.run(image=double_image, command=None, gpus=1)
    assert (run.code, "NVIDIA Container Toolkit" in run.stdout, new_containers()) == (125, True, set())


@pytest.mark.parametrize(
    ("access", "wanted"),
    [
        ("device_requests", '"DeviceIDs": ["GPU-a", "GPU-b"], "Capabilities": [["gpu"]]'),
        ("runtime", '{"runtime": "nvidia"}, {"NVIDIA_VISIBLE_DEVICES": "GPU-a,GPU-b"}'),
        ("cdi", '"Driver": "cdi", "Count": 0, "DeviceIDs": ["nvidia.com/gpu=GPU-a", "nvidia.com/gpu=GPU-b"]'),
    ],
)
def test_gpus_are_asked_for_by_uuid(access, wanted):
    gpus = [Gpu(3, "GPU-a", "x"), Gpu(5, "GPU-b", "x")]
    assert wanted in json.dumps(gpu_options(Runner("any", gpu_access=access), gpus))


def variant(daemon, base, name, says):
    """The base image under another digest, logging `says`."""
    recipe = f"FROM {base}\nENV SAYS={says}\n"
    image, _ = daemon.images.build(fileobj=io.BytesIO(recipe.encode()), tag=name, rm=True)
    return image.id


def push(daemon, name, **options):
    events = list(daemon.api.push(name, stream=True, decode=True, **options))
    assert not [event for event in events if "error" in event]
    return next(event["aux"]["Digest"] for event in events if "aux" in event)


def test_a_moving_tag_is_followed_and_never_passes_for_yesterdays(
    project, daemon, double_image, image_name, needs_program
):
    needs_program("docker-registry")
    keys = {"command": "--host 0.0.0.0 --say-env SAYS"}
    with registry(project.folder) as address:
        name = keys["image"] = image_name("nightly", f"{address}/")
        yesterday = variant(daemon, double_image, name, "yesterday")
        first_digest = push(daemon, name)
        first = project.run(**keys)
        assert (first.code, first.cell()["environment"]["image_digest"]) == (0, first_digest)
        assert "starting" not in project.run("--resume", **keys).stderr

        today = variant(daemon, double_image, name, "today")
        second_digest = push(daemon, name)
        daemon.api.tag(yesterday, *name.rsplit(":", 1))
        daemon.images.remove(today, force=True)
        second = project.run("--resume", **keys)
        assert (second.cell()["environment"]["image_digest"], "SAYS=today" in log_of(second)) == (second_digest, True)
        assert "pulling" in second.stderr

        missing = project.run(**keys | {"image": name.replace("nightly", "absent")})
        assert (missing.code, "has this name and tag" in missing.stdout, "retrying" in missing.stderr) == (
            125,
            True,
            False,
        )
    offline = project.run(**keys)
    assert (offline.code, "the local one was used" in offline.stdout) == (0, True)
    daemon.images.remove(yesterday, force=True)


def test_a_pull_that_fails_at_first_is_tried_again(project, daemon, double_image, image_name, needs_program):
    needs_program("docker-registry")
    with registry(project.folder) as address:
        name = image_name("late", f"{address}/")
        variant(daemon, double_image, name, "late")
        push(daemon, name)
        daemon.images.remove(name)
    process = project.start("run", project.write(image=name, command=None))
    progress = next(line for line in process.stderr if "retrying" in line or "could not" in line)
    with registry(project.folder, address=address):
        assert (project.finish(process).code, "retrying" in progress) == (0, True)


def test_a_locally_built_image_is_never_looked_up(project, daemon, double_image, image_name):
    name = image_name("local", "127.0.0.1:1/")
    daemon.api.tag(double_image, *name.rsplit(":", 1))
    run = project.run(image=name, command=None)
    assert (run.code, "pulling" in run.stderr, "local one" in run.stdout) == (0, False, False)


def test_a_pull_uses_the_users_credentials(project, daemon, double_image, image_name, needs_program):
    needs_program("docker-registry")
    hashed = subprocess.run(
        ["perl", "-e", 'print crypt("sesame", q($2b$05$) . "a" x 21 . "e")'], capture_output=True, text=True
    ).stdout
    (project.folder / "users").write_text(f"me:{hashed}\n")
    with registry(project.folder, f"auth: {{htpasswd: {{realm: test, path: {project.folder}/users}}}}") as address:
        name = image_name("private", f"{address}/")
        variant(daemon, double_image, name, "private")
        push(daemon, name, auth_config={"username": "me", "password": "sesame"})
        daemon.images.remove(name)
        project.env["DOCKER_CONFIG"] = str(project.folder)
        refused = project.run(image=name, command=None)
        assert (refused.code, "docker login" in refused.stdout) == (125, True)
        (project.folder / "config.json").write_text(
            json.dumps({"auths": {address: {"auth": base64.b64encode(b"me:sesame").decode()}}})
        )
        assert project.run(image=name, command=None).code == 0


@pytest.mark.long
def test_a_wheel_goes_on_top_of_an_image(project, daemon, double_image, new_containers):
    project.env["HOTFIRE_CACHE"] = str(project.folder / "cache")
    wheels, name = project.folder / "wheels", "double_engine-0.5.0+cu121+49208aa-py3-none-any.whl"
    keys = {"image": double_image, "pip_args": "--no-index", "command": "--host 0.0.0.0"}
    try:
        make_wheel(wheels, "0.5.0", "the first nightly", name)
        with serving_files(wheels) as url:
            kept = project.run(pip=f"{url}/{name}", **keys)
            assert kept.code == 0, "the image's entrypoint is kept"
            assert kept.cell()["environment"]["packages"]["double-engine"] == "0.5.0"
            image = kept.cell()["environment"]["source_id"]
            keys["docker"] = {"entrypoint": "python3 -m double_engine"}
            first = project.run(pip=f"./wheels/{name}", **keys)
            assert ("the first nightly" in log_of(first), first.cell()["environment"]["source_id"]) == (True, image)
            make_wheel(wheels, "0.5.0", "the second nightly", name)
            assert "the second nightly" in log_of(project.run("--resume", pip=f"{url}/{name}", **keys))
            broken = project.run(pip="absent==1.0", **keys)
            assert (broken.code, "pip failed" in broken.stdout, new_containers()) == (125, True, set())
    finally:
        pruned = project.hotfire("clean", "--prune").stdout
    assert pruned.count("removed image hotfire-overlay:") == 2
    assert daemon.images.get(double_image)


def test_on_the_containerd_store_a_local_build_is_not_pulled_over(
    tmp_path, daemon, double_image, image_name, needs_program, monkeypatch
):
    """The daemon here has the older store, so its answers are changed to those that the newer one gives."""
    needs_program("docker-registry")
    inspect, pulls = docker.APIClient.inspect_image, []

    def as_containerd(api, image):
        found = inspect(api, image)
        digests = [f"{tag.rpartition(':')[0]}@{found['Id']}" for tag in found["RepoTags"]]
        return found | {"RepoDigests": digests, "Identity": {"Pull": pulls}}

    monkeypatch.setenv("HOTFIRE_CACHE", str(tmp_path))
    with registry(tmp_path) as address:
        name = image_name("published", f"{address}/")
        published = variant(daemon, double_image, name, "published")
        push(daemon, name)
        own = variant(daemon, double_image, name, "own")
        monkeypatch.setattr(docker.APIClient, "inspect_image", as_containerd)
        monkeypatch.setattr(
            docker.APIClient, "info", lambda _: {"DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]]}
        )
        kept = pull_image(name, print)
        assert (kept.id, "its registry was not asked" in kept.notes[0]) == (own, True)
        pulls.append({"Repository": f"127.0.0.1/{name.partition('/')[2].partition(':')[0]}"})
        assert pull_image(name, print).id == published
        pulls.clear()
        assert pull_image(name, print).notes == (), "hotfire remembers its own pull"
    daemon.images.remove(own, force=True)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give the cache to another user")
def test_what_a_container_wrote_to_the_hub_cache_is_given_back(project, double_image, new_containers):
    project.env["HOTFIRE_CACHE"] = str(project.folder / "cache")
    cache = project.folder / "cache/hub" / fingerprint(project.env["HF_HUB_CACHE"]) / "hub"
    cache.mkdir(parents=True)
    os.chown(cache, 65534, 65534)
    script = (
        "import os, runpy; os.makedirs('/hotfire/hub/models--a--b/refs'); "
        "print('abc', file=open('/hotfire/hub/models--a--b/refs/main', 'w'), flush=True); "
        "runpy.run_path('/engine.py', run_name='__main__')"
    )
    project.env["HF_TOKEN"] = ""
    keys = {"docker": {"entrypoint": ["python3", "-c", script]}, "command": "--host 0.0.0.0 --say-env HF_TOKEN"}
    run = project.run(image=double_image, **keys)
    assert (run.code, "HF_TOKEN=None" in log_of(run), new_containers()) == (0, True, set())
    assert {path.name: path.stat().st_uid for path in cache.rglob("*")} == dict.fromkeys(
        ["models--a--b", "refs", "main"], 65534
    )
    assert (cache / "models--a--b/refs/main").read_text() == "abc\n"
    (cache / "models--left--behind").mkdir()
    assert f"{cache}/models--left--behind belongs to root; run: sudo chown" in project.hotfire("doctor").stdout
