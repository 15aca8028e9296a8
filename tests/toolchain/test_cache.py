import os
import shutil
import threading
import time

import pytest

from tests.kernels import analysed, statuses, write
from warplens.analysis.inputs import Request
from warplens.analysis.pipeline import analyse
from warplens.project.cache import DiskCache, key_of
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job, NotCached

SOURCE = """\
// FLAGS: -Iearly -Imissing -Ilate
#include "lib/value.h"
#if __has_include(<optional/extra.h>)
#undef VALUE
#define VALUE 2
#endif
// CHECK: mov.u32 %r1, 1;
__global__ void k(int* p) { *p = VALUE; }
"""


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """A project whose one check has passed and is in a cache on disk."""
    monkeypatch.setenv("WARPLENS_CACHE", str(tmp_path / "cache"))
    files = {
        "a.cu": SOURCE,
        "early/lib/other.h": "",
        "late/lib/value.h": '#include "inner.h"\n',
        "late/inner.h": "#define VALUE 1\n",
    }
    path = write(tmp_path / "project", files)
    assert statuses(analysed(path)) == [("k", "passed")]
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.main_thread():
            thread.join(1)
    return path


def from_the_cache(path, **builder):
    return statuses(analyse(Request(path), Builder(**builder), Job(cached_only=True)))


def test_a_new_process_finds_it_also_after_changes_that_mean_nothing(cached):
    write(cached.parent, {"late/inner.h": "#define VALUE 1\n", "early/lib/unrelated.h": "", "notes.txt": ""})
    assert from_the_cache(cached) == [("k", "passed")]


def test_no_cache_goes_round_it(cached):
    with pytest.raises(NotCached):
        from_the_cache(cached, disk=False)


def test_a_header_changed_with_the_same_size_and_time(cached):
    header = cached.parent / "late/inner.h"
    before = header.stat()
    header.write_text("#define VALUE 2\n")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert statuses(analysed(cached)) == [("k", "failed")]


@pytest.mark.parametrize(
    "name",
    [
        "lib/value.h",
        "early/lib/value.h",
        "missing/lib/value.h",
        "late/lib/inner.h",
        "early/inner.h",
        "late/optional/extra.h",
    ],
)
def test_a_new_header_that_the_preprocessor_would_find(cached, name):
    write(cached.parent, {name: "#define VALUE 2\n"})
    assert statuses(analysed(cached)) == [("k", "failed")]


@pytest.mark.parametrize("way", ["-I", "-isystem "])
def test_a_header_that_is_named_by_a_macro_or_reached_by_a_link(tmp_path, way):
    asking = "#define NAME <extra.h>\n#if __has_include(NAME)\n#include NAME\n#endif\n#include <value.h>\n"
    text = f"// FLAGS: {way}lib\n{asking}// CHECK: mov.u32 %r1, 1;\n__global__ void k(int* p) {{ *p = VALUE; }}\n"
    guarded = "#ifndef VALUE\n#define VALUE 1\n#endif\n"
    (tmp_path / "lib").mkdir()
    (link := tmp_path / "lib/value.h").symlink_to("../1.h")
    (tmp_path / "lib/extra.h").symlink_to("../later.h")
    path, builder = write(tmp_path, {"a.cu": text, "1.h": guarded, "2.h": guarded.replace("1", "2")}), Builder()
    assert statuses(analysed(path, builder=builder)) == [("k", "passed")]
    assert analyse(Request(path), builder, Job(cached_only=True))
    write(tmp_path, {"later.h": "#define VALUE 3\n"})
    with pytest.raises(NotCached):
        analyse(Request(path), builder, Job(cached_only=True))
    (tmp_path / "later.h").unlink()
    assert analyse(Request(path), builder, Job(cached_only=True))
    link.unlink()
    link.symlink_to("../2.h")
    assert statuses(analysed(path, builder=builder)) == [("k", "failed")]


def test_a_folder_that_is_now_a_link_to_another(cached):
    write(cached.parent, {"new/lib/value.h": "#define VALUE 2\n"})
    shutil.rmtree(cached.parent / "late")
    (cached.parent / "late").symlink_to("new")
    assert statuses(analysed(cached)) == [("k", "failed")]


def test_the_environment_counts(cached, monkeypatch):
    write(cached.parent, {"env/optional/extra.h": ""})
    monkeypatch.setenv("CPATH", str(cached.parent / "env"))
    assert statuses(analysed(cached)) == [("k", "failed")]


def test_a_header_that_changes_during_the_compile_is_not_cached(tmp_path):
    path, builder = write(tmp_path, {"a.cu": SOURCE, "lib/value.h": "#define VALUE 1\n"}), Builder()
    stop = threading.Event()

    def rewrite():
        while not stop.wait(0.005):
            os.utime(tmp_path / "lib/value.h")

    thread = threading.Thread(target=rewrite)
    thread.start()
    try:
        analysed(path, builder=builder)
    finally:
        stop.set()
        thread.join()
    with pytest.raises(NotCached):
        analyse(Request(path), builder, Job(cached_only=True))


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: data[:-1] + bytes([data[-1] ^ 1])]
)
def test_a_damaged_entry_is_a_miss(cached, damage):
    entries = [each for each in (cached.parent.parent / "cache").rglob("*") if each.is_file()]
    for entry in entries:
        entry.write_bytes(damage(entry.read_bytes()))
    with pytest.raises(NotCached):
        from_the_cache(cached)
    assert len(entries) >= 2 and statuses(analysed(cached)) == [("k", "passed")]


def test_an_overlay_is_read_under_any_name_of_its_file_and_leaves_the_saved_result_alone(cached):
    (cached.parent / "link.h").symlink_to("late/inner.h")
    (made,), builder = analysed(cached).artifacts.values(), Builder()
    for value in (7, 8):
        unit = replace(made.unit, overlays=((cached.parent / "link.h", f"#define VALUE {value}\n"),))
        compiled = builder.compile(unit, Job())
        assert f"%r1, {value};" in compiled.ptx and compiled.includes == made.compiled.includes
    assert builder.compile(made.unit, Job(cached_only=True)).ptx == made.compiled.ptx


def test_overlays_may_add_hide_and_link_files(cached):
    (made,), builder, folder = analysed(cached).artifacts.values(), Builder(), cached.parent

    def value(**changes):
        ptx = builder.compile(replace(made.unit, **changes), Job()).ptx
        return ptx and int(ptx.partition("%r1, ")[2].partition(";")[0])

    added = {"missing/lib/value.h": '#include "../lib/./near.h"\n', "missing/lib/near.h": "#define VALUE 3\n"}
    assert value(overlays=tuple((folder / name, text) for name, text in added.items())) == 3
    assert value(links=((folder / "late/inner.h", ""),)) is None
    write(folder, {"other/value.h": "#define VALUE 4\n"})
    assert value(links=((folder / "late/lib", "../other"),)) == 4
    write(folder, {"other/value.h": "#define VALUE 5\n"})
    assert (value(links=((folder / "late/lib", "../other"),)), value()) == (5, 1)


def test_a_full_disk_is_a_miss(tmp_path):
    cache, key = DiskCache(tmp_path), key_of("a")
    (tmp_path / f"entries-{key[0]}").mkdir()
    (tmp_path / f"entries-{key[0]}" / f"{key}.{os.getpid()}.{threading.get_ident()}").symlink_to("/dev/full")
    cache.put(key, b"value")
    assert (cache.get(key), list(tmp_path.glob("*/*"))) == (None, [])


def test_it_is_bounded_and_keeps_what_is_used(tmp_path):
    cache = DiskCache(tmp_path, max_bytes=16 * 50_000)
    keys = [f"0{number}" for number in range(30)]
    for key in keys:
        cache.put(key, os.urandom(10_000))
        time.sleep(0.012)
        assert cache.get(keys[0])
    assert sum(each.stat().st_size for each in tmp_path.glob("*/*")) <= 50_000
    assert (bool(cache.get(keys[-1])), cache.get(keys[1])) == (True, None)


def test_readers_never_see_half_of_a_write(tmp_path):
    cache, values = DiskCache(tmp_path), [bytes([number]) * 200_000 for number in range(4)]
    cache.put("0", values[0])
    writers = [
        threading.Thread(target=lambda value=value: [cache.put("0", value) for _ in range(50)]) for value in values
    ]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        assert cache.get("0") in values
