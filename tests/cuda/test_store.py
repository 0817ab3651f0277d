"""The cache on disk: whatever happens to it costs only time."""

import errno
import io
import multiprocessing
import os
import pwd
import random
import shutil
from pathlib import Path

import pytest
from support.fake_arrays import Interface
from support.fake_gpu import forget

from tensor_layouts.cuda import CudaError, copy
from tensor_layouts.runtime import store
from tensor_layouts.runtime.compiler import compile_cubin

every_shelf = pytest.mark.parametrize("shelf", [store.CALLS, store.CUBINS, store.TUNING])

SOURCE = 'extern "C" __global__ void clear(int* to) { *to = 0; }'


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def copy_in_a_new_process(gpu):
    forget()
    src, dst = gpu.counting(8), gpu.zeros(8)
    copy(Interface(src), Interface(dst))
    assert dst.tolist() == src.tolist()


def test_tests_keep_out_of_the_users_cache():
    assert Path(os.environ["TENSOR_LAYOUTS_CACHE"]).name.startswith("tensor-layouts-")


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, ".cache/tensor_layouts"),
        ({"TENSOR_LAYOUTS_CACHE": "", "XDG_CACHE_HOME": "{}/xdg"}, "xdg/tensor_layouts"),
        ({"TENSOR_LAYOUTS_CACHE": "{}/own", "XDG_CACHE_HOME": "{}/xdg"}, "own"),
        ({"TENSOR_LAYOUTS_CACHE": "~/own"}, "own"),
    ],
)
def test_where_it_lives(tmp_path, monkeypatch, environment, expected):
    monkeypatch.delenv("TENSOR_LAYOUTS_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for name, value in {"HOME": "{}", **environment}.items():
        monkeypatch.setenv(name, value.format(tmp_path))
    store.write(store.TUNING, "key", b"payload")
    assert [path.parent for path in files_in(tmp_path)] == [tmp_path / expected / "tuning"]


@every_shelf
def test_with_no_home_nothing_is_written(tmp_path, monkeypatch, shelf):
    for name in ("TENSOR_LAYOUTS_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    store.write(shelf, "key", b"payload")
    assert store.read(shelf, "key") is None
    assert list(tmp_path.iterdir()) == []


def test_real_cubins_come_back_from_disk_by_source_and_architecture(cache_folder, monkeypatch):
    cubins = [compile_cubin(SOURCE, arch) for arch in ("sm_80", "sm_90")]
    assert cubins[0] != cubins[1]
    assert all(cubin.startswith(b"\x7fELF") for cubin in cubins)
    with pytest.raises(CudaError, match=r"(?s)NVRTC could not compile for sm_90.*nowhere"):
        compile_cubin(SOURCE.replace("*to", "*nowhere"), "sm_90")
    forget()
    monkeypatch.delattr("cuda.core.Program")
    assert [compile_cubin(SOURCE, arch) for arch in ("sm_80", "sm_90")] == cubins


def test_another_nvrtc_compiles_anew(fake_gpu, monkeypatch):
    for minor in (0, 1, 0):
        monkeypatch.setattr("cuda.bindings.nvrtc.nvrtcVersion", lambda minor=minor: (0, 13, minor))
        copy_in_a_new_process(fake_gpu)
    assert len(fake_gpu.compiled) == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: b"",
        lambda entry: entry[:20],
        lambda entry: entry[:-1],
        lambda entry: entry + b"\0",
        lambda entry: bytes(len(entry)),
        lambda entry: entry[:-9] + bytes([entry[-9] ^ 1]) + entry[-8:],
    ],
    ids=["emptied", "cut early", "cut late", "extended", "zeroed", "one bit"],
)
def test_a_damaged_cubin_is_compiled_again_and_mended(fake_gpu, cache_folder, damage):
    copy_in_a_new_process(fake_gpu)
    for path in files_in(cache_folder):
        path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):
        copy_in_a_new_process(fake_gpu)
        assert len(fake_gpu.compiled) == 2


@every_shelf
def test_an_entry_under_anothers_name_is_not_believed(cache_folder, shelf):
    for key in "ab":
        store.write(shelf, key, b"line\n" + key.encode())
    assert [store.read(shelf, key) for key in "abc"] == [b"line\na", b"line\nb", None]
    first, second = files_in(cache_folder)
    first.replace(second)
    assert [store.read(shelf, key) for key in "ab"] == [None, None]


@every_shelf
def test_a_folder_in_place_of_an_entry(cache_folder, shelf):
    store.write(shelf, "key", b"payload")
    (path,) = files_in(cache_folder)
    path.unlink()
    path.mkdir()
    store.write(shelf, "key", b"payload")
    assert store.read(shelf, "key") is None
    assert files_in(cache_folder) == []


@every_shelf
def test_the_folder_may_be_deleted_while_in_use(cache_folder, shelf):
    store.write(shelf, "key", b"old")
    shutil.rmtree(cache_folder)
    assert store.read(shelf, "key") is None
    store.write(shelf, "key", b"new")
    assert store.read(shelf, "key") == b"new"


@pytest.mark.parametrize(
    "spoil",
    [Path.touch, lambda path: path.symlink_to(path), lambda path: path.symlink_to("no/such")],
    ids=["a file", "a loop", "a dangling link"],
)
def test_an_unusable_folder(fake_gpu, cache_folder, spoil):
    spoil(cache_folder)
    for _ in range(2):
        copy_in_a_new_process(fake_gpu)
    assert len(fake_gpu.compiled) == 2
    store.write(store.TUNING, "key", b"payload")
    assert store.read(store.TUNING, "key") is None


@every_shelf
def test_a_read_only_folder_is_still_read(cache_folder, monkeypatch, shelf):
    store.write(shelf, "old", b"payload")

    # Permissions do not stop root, so the calls fail as they do on a read-only mount.
    def refusing(call, writes):
        def guarded(*arguments, **options):
            if writes(*arguments):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS))
            return call(*arguments, **options)

        return guarded

    with monkeypatch.context() as patch:
        for name in ("mkdir", "replace", "unlink", "utime"):
            patch.setattr(os, name, refusing(None, lambda *_: True))
        patch.setattr(os, "open", refusing(os.open, lambda _, flags, *__: flags & os.O_CREAT))
        patch.setattr(io, "open", refusing(io.open, lambda _, mode="r", *__: "r" not in mode))
        store.write(shelf, "new", b"payload")
        assert [store.read(shelf, key) for key in ("old", "new")] == [b"payload", None]


def rewrite_and_read(shelf, payloads, own, start):
    start.wait()
    for _ in range(40):
        store.write(shelf, "key", payloads[own])
        assert store.read(shelf, "key") in payloads


@every_shelf
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_two_processes_at_once_never_see_half_an_entry(cache_folder, shelf):
    context = multiprocessing.get_context("fork")
    payloads = [random.Random(seed).randbytes(100_000 + seed) for seed in range(2)]
    start = context.Barrier(2)
    workers = [
        context.Process(target=rewrite_and_read, args=(shelf, payloads, own, start), daemon=True)
        for own in range(2)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0, 0]
    assert len(files_in(cache_folder)) == 1


def test_cubins_are_dropped_past_a_limit_and_tuning_results_are_not(cache_folder, monkeypatch):
    monkeypatch.setattr(store, "_MOST_CACHED", 4)
    shelves = store.CALLS, store.CUBINS, store.TUNING
    for key in map(str, range(10)):
        for shelf in shelves:
            store.write(shelf, key, bytes(1000))
    assert [len(files_in(cache_folder / shelf)) for shelf in shelves] == [4, 4, 10]


def test_a_full_cache_drops_its_oldest_quarter_so_that_most_writes_drop_nothing(
    cache_folder, monkeypatch
):
    monkeypatch.setattr(store, "_MOST_CACHED", 20)
    keys = [*map(str, range(21))]
    for second, key in enumerate(keys):
        store.write(store.CUBINS, key, b"cubin")
        os.utime(cache_folder / store.CUBINS / store._digest(key), (second, second))
    assert [key for key in keys if store.read(store.CUBINS, key)] == keys[5:]


def test_cubins_in_memory_are_bounded(fake_gpu, cache_folder):
    cache_folder.touch()
    for number in range(300):
        compile_cubin(f"// {number}", "sm_90")
    compile_cubin("// 299", "sm_90")
    assert len(fake_gpu.compiled) == 300
    assert compile_cubin.cache_info().currsize <= 256
