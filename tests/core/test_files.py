import os
import stat

import pytest

from tvseg.core.files import write_atomically


def test_failed_write_leaves_old_content_and_no_temporary_file(tmp_path):
    def fail_midway():
        yield b"half"
        raise OSError("disk full")

    write_atomically(tmp_path / "new/file", [b"old"])
    with pytest.raises(OSError, match="disk full"):
        write_atomically(tmp_path / "new/file", fail_midway())
    assert [path.read_bytes() for path in (tmp_path / "new").iterdir()] == [b"old"]


def test_new_file_follows_umask_and_replaced_file_keeps_mode(tmp_path):
    path, reference = tmp_path / ("x" * 255), tmp_path / "reference"
    reference.write_bytes(b"")
    write_atomically(path, [b"old"])
    assert path.stat().st_mode == reference.stat().st_mode
    path.chmod(0o600)
    write_atomically(path, [b"new"])
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", 0o600)


def test_symbolic_link_is_followed(tmp_path):
    (tmp_path / "link").symlink_to("target")
    write_atomically(tmp_path / "link", [b"new"])
    assert os.readlink(tmp_path / "link") == "target"
    assert (tmp_path / "target").read_bytes() == b"new"
