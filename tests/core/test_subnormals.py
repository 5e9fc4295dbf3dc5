import numpy as np
import pytest

from tvseg.core.subnormals import IS_X86, flush_subnormals

pytestmark = pytest.mark.skipif(not IS_X86, reason="only x86 CPUs are slow with subnormals")


def is_flushing():
    return (np.full(1, 1e-20, np.float32) ** 2).view(np.int32)[0] == 0


def test_mode_is_restored_after_nested_blocks_and_errors():
    def fail_while_flushing():
        with flush_subnormals():
            with flush_subnormals():
                assert is_flushing()
            assert is_flushing()
            raise LookupError

    with pytest.raises(LookupError):
        fail_while_flushing()
    assert not is_flushing()
