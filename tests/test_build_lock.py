"""Processes take turns at writing a program to PoCL's cache."""

import errno
import os

import pyopencl as cl
import pytest

from nbocl.opencl import cache, choose_device, devices, programs

fcntl = pytest.importorskip("fcntl")
pytestmark = pytest.mark.skipif(devices.POCL not in choose_device().platform, reason="needs PoCL")


@pytest.fixture
def build(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "user_cache_path", lambda: tmp_path)
    source = "kernel void one(global int *x) { *x = 1; }"
    return lambda: programs._compile.__wrapped__(choose_device(), "one.cl", "", source, 32)[0]


def is_locked(folder):
    (path,) = folder.rglob("*.lock")
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_the_lock_is_held_during_a_build_and_no_longer(build, monkeypatch, tmp_path):
    def watched(program, options):
        during.append(is_locked(tmp_path))
        return real(program, options)

    during, real = [], cl.Program.build
    monkeypatch.setattr(cl.Program, "build", watched)
    build()
    assert during == [True] and not is_locked(tmp_path)


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_a_disk_without_locks_gets_a_warning_and_its_program(build, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.warns(UserWarning, match="cannot be locked .* set XDG_CACHE_HOME"):
        assert build().kernel_names == "one"
